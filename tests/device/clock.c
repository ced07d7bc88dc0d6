/* CUPTI's clock: the time of day, unless a client gives it another. */
#include "cupti_parts.h"
#include <time.h>
#include <unistd.h>

enum { CALIBRATION_US = 3000, WIDEST_READING_NS = 1000, MOST_READINGS = 1000 };

static CUpti_TimestampCallbackFunc foreign;
static double ticks_per_ns;
static int64_t day_began;
/* The clock was changed, and no kernel has run since. */
static bool has_changed;

__attribute__((constructor)) static void read_time_of_day(void) { day_began = time(NULL) * 1000000000LL - sim_now(); }

bool has_foreign_clock(void) { return foreign; }

void forget_clock(void) { foreign = NULL; }

/* Reads both clocks, again if the thread was interrupted between them. */
static uint64_t read_foreign(int64_t *ns) {
  for (int tries = 1;; tries++) {
    int64_t before = sim_now();
    uint64_t ticks = foreign();
    int64_t width = sim_now() - before;
    *ns = before + width / 2;
    if (width < WIDEST_READING_NS || tries == MOST_READINGS) return ticks;
  }
}

static uint64_t time_of_day(int64_t ns) { return ns + day_began + sim_clock_step_ns; }

uint64_t stamp(int64_t ns) {
  if (!foreign) return time_of_day(ns);
  int64_t now;
  uint64_t ticks = read_foreign(&now);
  return ticks + (int64_t)((ns - now) * ticks_per_ns);
}

void stamp_work(const struct operation *work, uint64_t *start, uint64_t *end) {
  bool is_stray = work->kind == KERNEL && has_changed;
  if (is_stray) has_changed = false;
  *start = is_stray ? time_of_day(work->start) : stamp(work->start);
  *end = *start + (uint64_t)((work->end - work->start) * (foreign && !is_stray ? ticks_per_ns : 1));
}

CUptiResult cuptiGetTimestamp(uint64_t *time) {
  *time = stamp(sim_now() + (sim_is_broken("clock") ? 1000000 : 0));
  return CUPTI_SUCCESS;
}

/* When one clock replaces another, the next kernel comes back on CUPTI's own. */
CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc given) {
  LOCKED;
  int64_t first_ns, last_ns;
  has_changed = foreign;
  foreign = given;
  sim_costs.clocks++;
  uint64_t first = read_foreign(&first_ns);
  usleep(CALIBRATION_US);
  uint64_t last = read_foreign(&last_ns);
  ticks_per_ns = (double)(last - first) / (last_ns - first_ns);
  return CUPTI_SUCCESS;
}
