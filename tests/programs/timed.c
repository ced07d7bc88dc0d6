/* usage: timed NAME=NANOSECONDS[xCOUNT]...
 * Submits ranges of exactly those lengths inside ten ranges `step`, so that no noise enters. */
#include "all_of_nvtx.h"

struct event {
  char name[40];
  int64_t begin, end;
};

int main(int count, char **arguments) {
  uint64_t schema = SCHEMA(NULL, STATIC, NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_PUSHPOP, sizeof(struct event), {FLAG(EVENT_MESSAGE), TYPE(CSTRING), "name", 0, 40},
                           {FLAG(RANGE_BEGIN) | FLAG(HIDE), TYPE(INT64), "begin"}, {FLAG(RANGE_END) | FLAG(HIDE), TYPE(INT64), "end"});
  int64_t now = nvtxTimestampGet();
  for (int steps = 0; steps < 10; steps++) {
    struct event step = {"step", now}, inner = {0};
    for (int index = 1; index < count; index++) {
      long length = 0, times = 1;
      char *value = strrchr(arguments[index], '=');
      sscanf(value, "=%ldx%ld", &length, &times);
      snprintf(inner.name, sizeof inner.name, "%.*s", (int)(value - arguments[index]), arguments[index]);
      while (times-- > 0) {
        inner.begin = now, inner.end = now += length;
        nvtxEventSubmit(NULL, DATA(schema, inner), 1);
      }
    }
    step.end = now += 1000;
    nvtxEventSubmit(NULL, DATA(schema, step), 1);
  }
  return 0;
}
