/* Events and counter samples with their own timestamps. All count from `origin`, in steps of 1 ms. */
#include "all_of_nvtx.h"
#include <time.h>

enum { MS = 1000000 };
static nvtxDomainHandle_t in;
static int64_t origin;

struct event {
  char name[16];
  int64_t begin, end;
};

static uint64_t schema(uint64_t role, uint64_t clock) {
  nvtxSemanticsTime_t time = {{sizeof time, NVTX_SEMANTIC_ID_TIME_V1, NVTX_TIME_SEMANTIC_VERSION}, clock};
  return SCHEMA(in, STATIC, role, sizeof(struct event), {FLAG(EVENT_MESSAGE), TYPE(CSTRING), "name", 0, 16},
                {FLAG(RANGE_BEGIN) | FLAG(HIDE), TYPE(INT64), "begin", .semantics = &time.header},
                {FLAG(RANGE_END) | FLAG(HIDE), TYPE(INT64), "end", .semantics = &time.header});
}

static void submit(uint64_t clock, struct event event) {
  nvtxEventSubmit(in, DATA(schema(NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_STARTEND, clock), event), 1);
}

static uint64_t new_clock(int64_t resolution) {
  return nvtxTimeDomainRegister(in, &(nvtxTimeDomainAttr_t){.timerResolution = resolution});
}

static int64_t shifted(void *by) { return nvtxTimestampGet() - origin + *(int64_t *)by; }
static int64_t microseconds(void) { return (nvtxTimestampGet() - origin) / 1000; }

static void events(void) {
  submit(NVTX_TIMESTAMP_TYPE_TOOL_PROVIDED, (struct event){"origin", origin, origin + MS});
  uint64_t pointed = new_clock(1000), tabled = new_clock(0), chained = new_clock(0), read = new_clock(1000000), read_with = new_clock(1000000000);
  nvtxTimeSyncPoint(in, pointed, NVTX_TIMESTAMP_TYPE_TOOL_PROVIDED, 500, origin);
  submit(pointed, (struct event){"point", 502, 503});
  nvtxSyncPoint_t points[] = {{origin, 0}, {origin + 2 * MS, 10}, {origin + 4 * MS, 50}};
  nvtxTimeSyncPointTable(in, NVTX_TIMESTAMP_TYPE_TOOL_PROVIDED, tabled, points, 3);
  submit(tabled, (struct event){"table", 10, 30});
  nvtxTimestampConversionFactor(in, chained, pointed, 0.25, 0, 500);
  submit(chained, (struct event){"factor", 8, 12});
  nvtxTimerSource(in, read, 0, microseconds);
  submit(read, (struct event){"source", 2000, 3000});
  static int64_t shift = 77 * MS;
  nvtxTimerSourceWithData(in, read_with, 0, shifted, &shift);
  submit(read_with, (struct event){"source with", 79 * MS, 80 * MS});
  submit(new_clock(0), (struct event){"adrift", 1, 2});

  uint64_t card = nvtxScopeRegister(in, &(nvtxScopeAttr_t){sizeof(nvtxScopeAttr_t), "card[0]"});
  uint64_t queue = nvtxScopeRegister(in, &(nvtxScopeAttr_t){sizeof(nvtxScopeAttr_t), "queue", card});
  struct event batch[] = {{"inner", origin + MS, origin + 2 * MS}, {"outer", origin, origin + 5 * MS}};
  nvtxEventBatchSubmit(in, &(nvtxEventBatch_t){schema(NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_PUSHPOP, 0), sizeof batch, batch, queue, NVTX_BATCH_FLAG_UNSORTED});
}

static uint64_t counter(const char *name, uint64_t type, nvtxSemanticsCounter_t *scale) {
  if (scale) scale->header = (nvtxSemanticsHeader_t){sizeof *scale, NVTX_SEMANTIC_ID_COUNTERS_V1, NVTX_COUNTER_SEMANTIC_VERSION};
  return nvtxCounterRegister(in, &(nvtxCounterAttr_t){sizeof(nvtxCounterAttr_t), type, name, "for a test", .semantics = scale ? &scale->header : NULL});
}

static void counters(void) {
  uint64_t depth = counter("depth", TYPE(INT64), &(nvtxSemanticsCounter_t){.flags = NVTX_COUNTER_FLAG_LIMIT_MAX, .unit = "jobs",
                                                                           .limitType = NVTX_COUNTER_LIMIT_I64, .max.i64 = 8});
  nvtxCounterSampleInt64(in, depth, 6);
  nvtxCounterSampleNoValue(in, depth, NVTX_COUNTER_SAMPLE_UNCHANGED);
  nvtxCounterSampleNoValue(in, depth, NVTX_COUNTER_SAMPLE_UNAVAILABLE);
  nvtxCounterSampleNoValue(in, depth, NVTX_COUNTER_SAMPLE_ZERO);
  uint64_t sent = counter("sent", TYPE(DOUBLE), &(nvtxSemanticsCounter_t){.flags = NVTX_COUNTER_FLAG_VALUETYPE_DELTA, .unit = "bytes",
                                                                          .unitScaleNumerator = 1000, .unitScaleDenominator = 1});
  nvtxCounterSampleFloat64(in, sent, 1.5);
  nvtxCounterSampleFloat64(in, sent, 2);
  struct { int32_t hits; float load; } group[] = {{1, 0.5}, {2, 0.25}, {3, 0.125}};
  uint64_t cache = counter("cache", SCHEMA(in, STATIC, NVTX_PAYLOAD_SCHEMA_FLAG_COUNTER_GROUP, sizeof *group, {0, TYPE(INT32), "hits"}, {0, TYPE(FLOAT), "load"}), NULL);
  nvtxCounterSample(in, cache, &group[2], sizeof *group);
  int64_t times[] = {origin + MS, 2 * MS};
  /* The header's own name for this flag overflows an int. */
  nvtxCounterBatchSubmit(in, &(nvtxCounterBatch_t){cache, group, 2 * sizeof *group, 1ull << 32, times, sizeof times});
}

int main(void) {
  /* Before the first NVTX call, so the trace must begin earlier than it would. */
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  origin = now.tv_sec * 1000000000LL + now.tv_nsec;
  usleep(10000);
  in = nvtxDomainCreateA("app");
  events();
  counters();
  return 0;
}
