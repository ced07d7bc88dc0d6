/* Sessions, and the values that simulated work gives. */
#include "cupti_parts.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const uint64_t MAGIC = 0x73696d756c617465;
static const char AVAILABILITY[] = "all counters of a simulated device";
static struct session sessions[SIM_DEVICES];
bool profiler_is_ready;

/* As a multiple of what the memory can move in the same time. Several parts of a multiprocessor
 * each claim its unit for double precision, and sparse matrices go twice as fast as dense ones. */
static double peak_of(const char *metric) {
  if (strstr(metric, "dram__")) return 1;
  if (strstr(metric, "ops_path")) return strstr(metric, "sparsity_off") ? 64 : 128;
  if (strstr(metric, "dfma")) return strstr(metric, "smsp__") ? 4 : 1;
  return 2;
}

/* What SIM_COUNTS gives a block of this metric, or -1. */
static double chosen_count(const char *metric) {
  const char *rest = getenv("SIM_COUNTS");
  char part[64];
  double count;
  for (int used; rest && sscanf(rest, "%63[^:]:%lf%n", part, &count, &used) == 2; rest += used + (rest[used] == ','))
    if (strstr(metric, part)) return count;
  return -1;
}

/* NaN work, from a series that lacks passes, gives NaN. */
double value_of(const char *metric, struct work work) {
  static const struct {
    const char *name;
    double per_block;
  } counts[] = {
      {"sm__ctas_launched.sum", 1}, {"dram__bytes_read.sum", 4096}, {"dram__bytes_write.sum", 1024}, {"dram__bytes.sum", 5120},
  };
  if (!strcmp(metric, "gpu__time_duration.sum")) return sim_setting("SIM_BLOCK_NS", 1000) * work.blocks + work.gaps_ns;
  if (strstr(metric, ".peak_sustained_elapsed.per_second")) return peak_of(metric) * 1e13 / sim_setting("SIM_BLOCK_NS", 1000);
  if (chosen_count(metric) >= 0) return chosen_count(metric) * work.blocks;
  for (size_t index = 0; index < sizeof counts / sizeof *counts; index++)
    if (!strcmp(metric, counts[index].name)) return counts[index].per_block * work.blocks * (sim_is_broken("counters") ? 1.1 : 1);
  if (strstr(metric, "ops_path") || strstr(metric, "executed_op_h")) return 0 * work.blocks;
  if (!strstr(metric, ".pct")) return 640 * work.blocks;
  /* A share is the mean size of the kernels, up to 100. */
  return work.kernels == 0 ? 0 : isnan(work.blocks) ? NAN : fmin(work.blocks / work.kernels, 100);
}

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params *p) {
  ENTER(CUpti_Profiler_Initialize);
  REQUIRE(has_subscriber());
  profiler_is_ready = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params *p) {
  ENTER(CUpti_Device_GetChipName);
  REQUIRE(profiler_is_ready && p->deviceIndex < (size_t)sim_device_count());
  p->pChipName = getenv("SIM_CHIP") ? getenv("SIM_CHIP") : "GA100";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerGetCounterAvailability(CUpti_Profiler_GetCounterAvailability_Params *p) {
  ENTER(CUpti_Profiler_GetCounterAvailability);
  if (session_of(p->ctx)->state != CLOSED) return CUPTI_ERROR_INVALID_OPERATION;
  give_availability(p->pCounterAvailabilityImage, &p->counterAvailabilityImageSize);
  return CUPTI_SUCCESS;
}

void give_availability(uint8_t *image, size_t *size) {
  REQUIRE(!sim_setting("SIM_MPS", 0) && (!image || *size == sizeof AVAILABILITY));
  if (image) memcpy(image, AVAILABILITY, sizeof AVAILABILITY);
  *size = sizeof AVAILABILITY;
}

const uint8_t *without_availability(const uint8_t *image) {
  REQUIRE(!image || !memcmp(image, AVAILABILITY, sizeof AVAILABILITY));
  return NULL;
}

struct session *session_of(CUcontext context) {
  REQUIRE(profiler_is_ready && context && context == sim_current() && context->is_alive);
  sessions[context->device].context = context;
  return &sessions[context->device];
}

bool is_profiled(CUcontext context) { return sessions[context->device].state != CLOSED; }

bool replays_kernels(CUcontext context) {
  return sessions[context->device].replays_kernels && sessions[context->device].state == COUNTING;
}

void session_open(struct session *session) {
  REQUIRE(session->state == CLOSED);
  *session = (struct session){.context = session->context, .state = OPEN};
  sim_costs.sessions++;
}

void session_rewind(struct session *session) {
  REQUIRE(session->state <= CONFIGURED);
  session->passes_done = session->ranges = 0;
  session->work[0] = (struct work){0};
}

void session_configure(struct session *session, const uint8_t *config, size_t room, CUpti_ProfilerRange range,
                       CUpti_ProfilerReplayMode replay) {
  NVPW_Config_GetNumPasses_V2_Params real = {NVPW_Config_GetNumPasses_V2_Params_STRUCT_SIZE, .pConfig = config};
  REQUIRE(session->state == OPEN && session->image && room > 0 && room <= session->image->room && room <= 1024);
  REQUIRE(range == CUPTI_AutoRange ? replay == CUPTI_KernelReplay : range == CUPTI_UserRange && replay == CUPTI_UserReplay);
  REQUIRE(NVPW_Config_GetNumPasses_V2(&real) == NVPA_STATUS_SUCCESS);
  session->state = CONFIGURED;
  session->replays_kernels = range == CUPTI_AutoRange;
  session->passes = real.numPasses;
  session->room = room;
}

void session_push(struct session *session, const char *name) {
  REQUIRE(session->state == COUNTING && !session->replays_kernels && strlen(name) < sizeof session->range_name);
  REQUIRE(session->passes_done < session->passes && (session->passes_done == 0 || !strcmp(session->range_name, name)));
  strcpy(session->range_name, name);
  session->state = IN_RANGE;
  session->last_end = 0;
  session->ranges = 1;
}

void session_pop(struct session *session) {
  REQUIRE(session->state == IN_RANGE);
  session->state = COUNTING;
}

/* A range's work is the mean of its passes, so a pass spent on other work shows. */
void count_kernel(CUcontext context, const struct operation *kernel) {
  struct session *session = &sessions[context->device];
  if (session->state == IN_RANGE) {
    session->work[0].kernels++;
    session->work[0].blocks += kernel->blocks;
    if (session->last_end && sim_setting("SIM_GAPS", 0)) session->work[0].gaps_ns += fmax(kernel->start - session->last_end, 0);
    session->last_end = kernel->end;
  } else if (replays_kernels(context) && session->ranges == session->room) {
    session->dropped++;
  } else if (replays_kernels(context)) {
    session->work[session->ranges++] = (struct work){1, kernel->blocks};
  }
}

void session_decode(struct session *session) {
  REQUIRE(session->state == CONFIGURED && session->image->ranges == 0);
  double passes = session->replays_kernels ? 1 : session->passes_done == session->passes ? session->passes : NAN;
  for (size_t index = 0; index < session->ranges; index++) {
    struct work all = session->work[index];
    session->image->work[index] = (struct work){all.kernels / passes, all.blocks / passes, all.gaps_ns / passes};
  }
  session->image->ranges = session->ranges;
}

size_t image_size(size_t ranges) { return sizeof(struct image) + ranges * sizeof(struct work); }

void image_initialize(uint8_t *bytes, size_t size) {
  REQUIRE(bytes && (uintptr_t)bytes % 8 == 0 && size >= image_size(1));
  *(struct image *)bytes = (struct image){MAGIC, (size - image_size(0)) / sizeof(struct work), 0};
}

struct image *image_at(const uint8_t *bytes) {
  REQUIRE(bytes && ((struct image *)bytes)->magic == MAGIC);
  return (struct image *)bytes;
}
