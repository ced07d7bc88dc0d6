/* usage: ranges CASE RANGES THREADS [timed]
 * Makes that many empty ranges in all. Prints the CPU time that the whole process used meanwhile,
 * in ns, and its peak memory in kB. If timed, the 99.9th percentile and the worst range follow. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#ifdef __x86_64__
#include <x86intrin.h>
#else
static inline unsigned long __rdtsc(void) {
  unsigned long ticks;
  __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
}
#endif

#include "calls.h"

enum { MOST_THREADS = 1000, MIX_DEPTH = 8, COUNTED_TICKS = 1 << 18 };

static long ranges_per_thread, is_timed;
static unsigned ranges_by_ticks[COUNTED_TICKS];
static unsigned long worst_ticks;

static inline void note_ticks(unsigned long ticks) {
  ranges_by_ticks[ticks < COUNTED_TICKS ? ticks : COUNTED_TICKS - 1]++;
  if (ticks > worst_ticks) worst_ticks = ticks;
}

#define EACH_RANGE(...)                                                 \
  if (is_timed)                                                         \
    for (long left = ranges_per_thread; left > 0; left--) {             \
      unsigned long began = __rdtsc();                                  \
      __VA_ARGS__;                                                      \
      note_ticks(__rdtsc() - began);                                    \
    }                                                                   \
  else                                                                  \
    for (long left = ranges_per_thread; left > 0; left--) { __VA_ARGS__; }

#define CASE(name, ...) \
  static void *name(void *unused) { EACH_RANGE(__VA_ARGS__) return unused; }

CASE(repeated, pop(push_literal()))
CASE(registered, pop_in_domain(push_registered()))
CASE(marks, mark())

static void *new_names(void *thread) {
  char name[] = "request_0_0000000000";
  name[8] += (long)thread;
  EACH_RANGE({
    /* Increments the name's digits in place, since sprintf would cost more than the range. */
    char *digit = name + sizeof name - 2;
    for (; *digit == '9'; digit--) *digit = '0';
    ++*digit;
    pop(push_name(name, sizeof name - 1));
  })
  return NULL;
}

/* The depth of each name in a tree, which the mix walks again and again. */
static int mix_depths[MIX_NAMES];

static void plant_mix(void) {
  static const char *stems[] = {"add", "encoder.attention", "aten::linear", "loader/decode_image", "softmax"};
  for (int index = 0, depth = 0; index < MIX_NAMES; index++) {
    snprintf(mix_names[index], sizeof mix_names[index], "%s.%d", stems[rand() % 5], index);
    mix_depths[index] = depth;
    depth += 1 - rand() % 3 + (rand() % 4 == 0);
    depth = depth < 1 ? 1 : depth > mix_depths[index] ? mix_depths[index] + 1 : depth;
    if (depth == MIX_DEPTH) depth--;
  }
}

static void *mix(void *unused) {
  scope open[MIX_DEPTH];
  int depth = 0, index = 0;
  EACH_RANGE({
    while (depth > mix_depths[index]) pop_in_domain(open[--depth]);
    open[depth++] = push_mixed(index, left % 100000);
    if (++index == MIX_NAMES) index = 0;
  })
  while (depth > 0) pop_in_domain(open[--depth]);
  return unused;
}

#ifndef TRACY
CASE(start_end, start_and_end())
#endif

#ifdef NVTX
CASE(wide, nvtxRangePushW(L"" LITERAL), nvtxRangePop())

static void *with_payload(void *unused) {
  uint64_t values[2] = {0, 4096};
  nvtxPayloadSchemaEntry_t entries[] = {{0, NVTX_PAYLOAD_ENTRY_TYPE_UINT64, "index"}, {0, NVTX_PAYLOAD_ENTRY_TYPE_UINT64, "bytes"}};
  nvtxPayloadSchemaAttr_t schema = {.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                                                 NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES,
                                    .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, .entries = entries, .numEntries = 2};
  nvtxPayloadData_t payload[] = {{nvtxPayloadSchemaRegister(domain, &schema), sizeof values, values}};
  nvtxEventAttributes_t own = attributes;
  NVTX_PAYLOAD_EVTATTR_SET_MULTIPLE(own, payload);
  for (values[0] = ranges_per_thread; values[0] > 0; values[0]--) {
    nvtxDomainRangePushEx(domain, &own);
    nvtxDomainRangePop(domain);
  }
  return unused;
}

/* Ten ranges in the default domain, around all the others. */
static void *inside_ten(void *unused) {
  ranges_per_thread /= 10;
  for (int left = 10; left > 0; left--) {
    nvtxRangePushA("kept");
    registered(unused);
    nvtxRangePop();
  }
  return unused;
}

/* Steps of 1,000 ranges, four deep, under 12 names. */
static void *nested(void *unused) {
  static const char *phases[] = {"forward", "backward", "optimizer"}, *layers[] = {"attention", "mlp"};
  static const char *operators[] = {"linear", "softmax", "dropout", "add", "norm", "copy"};
  for (long left = ranges_per_thread; left > 0; left -= 1000) {
    nvtxRangePushA("step");
    for (int phase = 0; phase < 3; phase++) {
      nvtxRangePushA(phases[phase]);
      for (int layer = 0; layer < 4; layer++) {
        nvtxRangePushA(layers[layer % 2]);
        for (int operator = 0; operator < 82; operator++) {
          nvtxRangePushA(operators[operator % 6]);
          nvtxRangePop();
        }
        nvtxRangePop();
      }
      nvtxRangePop();
    }
    nvtxRangePop();
  }
  return unused;
}

/* As `nested`, and then 100,000 more a second for ever. */
static void *growing(void *unused) {
  nested(unused);
  puts("growing");
  fflush(stdout);
  for (ranges_per_thread = 1000;; usleep(9900)) nested(unused);
  return unused;
}
#endif

static const struct {
  const char *name;
  void *(*work)(void *);
} cases[] = {
    {"repeated", repeated}, {"registered", registered}, {"new", new_names}, {"mix", mix}, {"marks", marks},
#ifndef TRACY
    {"start-end", start_end},
#endif
#ifdef NVTX
    {"wide", wide}, {"nested", nested}, {"payload", with_payload}, {"excluded", inside_ten},
    {"growing", growing},
#endif
};

static long long read_ns(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static long peak_kb(void) {
  long kb = 0;
  char line[128];
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &kb);
  return kb;
}

static long ticks_at_percentile(double share) {
  long ticks = 0;
  for (long seen = 0; (seen += ranges_by_ticks[ticks]) < share * ranges_per_thread;) ticks++;
  return ticks;
}

int main(int count, char **arguments) {
  long threads = count >= 4 ? atol(arguments[3]) : 0;
  is_timed = count > 4;
  if (threads < 1 || threads > (is_timed ? 1 : MOST_THREADS)) return 2;
  ranges_per_thread = atol(arguments[2]) / threads;
  void *(*work)(void *) = NULL;
  for (size_t index = 0; index < sizeof cases / sizeof *cases; index++)
    if (!strcmp(arguments[1], cases[index].name)) work = cases[index].work;
  if (!work) return 2;
  if (is_timed) memset(ranges_by_ticks, 0, sizeof ranges_by_ticks);
  plant_mix();
  set_up();

  pthread_t running[MOST_THREADS];
  long long cpu_ns = read_ns(CLOCK_PROCESS_CPUTIME_ID), wall_ns = read_ns(CLOCK_MONOTONIC), ticks = __rdtsc();
  for (long thread = 0; thread < threads; thread++) pthread_create(&running[thread], NULL, work, (void *)thread);
  for (long thread = 0; thread < threads; thread++) pthread_join(running[thread], NULL);
  double tick_ns = (double)(read_ns(CLOCK_MONOTONIC) - wall_ns) / (__rdtsc() - ticks);
#ifdef TRACY
  /* Tracy's thread may still be sending its queue, which is part of its cost: wait until it is idle. */
  for (long long seen = 0; read_ns(CLOCK_PROCESS_CPUTIME_ID) - seen > 3000000; usleep(30000)) seen = read_ns(CLOCK_PROCESS_CPUTIME_ID);
#endif
  cpu_ns = read_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns;
  printf("measured %lld %ld", cpu_ns, peak_kb());
  if (is_timed) printf(" %.0f %.0f", ticks_at_percentile(0.999) * tick_ns, worst_ticks * tick_ns);
  puts("");
#ifdef TRACY
  /* Skips Tracy's exit handler, which waits for queries that our stand-in reader never sends. */
  fflush(stdout);
  _exit(0);
#endif
  return 0;
}
