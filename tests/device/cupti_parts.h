/* What the parts of the simulated CUPTI share. They define the calls that need a device. All
 * others, and so every name, unit and count of passes, come from the real libraries. */
#pragma once
#include "device.h"
#include <cupti.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>
#include <dlfcn.h>
#include <nvperf_cuda_host.h>
#include <nvperf_host.h>
#include <nvperf_target.h>
#include <string.h>

/* A size of another version gets the error that the real library gives. */
#define ENTER(type) \
  REQUIRE(!sim_is_forked()); \
  LOCKED; \
  if (!p || p->structSize != type##_Params_STRUCT_SIZE) return 1; \
  REQUIRE(!p->pPriv); \
  MAY_FAIL

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

/* One context's series of passes, under either API. */
struct session {
  CUcontext context;
  enum { CLOSED, OPEN, CONFIGURED, IN_PASS, COUNTING, IN_RANGE } state;
  bool replays_kernels;
  size_t passes, passes_done, room, dropped;
  char range_name[64];
  struct image *image;
  size_t ranges;
  int64_t last_end;
  struct work work[1024];
};

/* Our own stand-in for a counter data image. */
struct image {
  uint64_t magic;
  size_t room, ranges;
  struct work work[];
};

extern bool profiler_is_ready;
bool has_subscriber(void);
/* The context must be the current one. */
struct session *session_of(CUcontext context);
void session_open(struct session *);
void session_configure(struct session *, const uint8_t *config, size_t room, CUpti_ProfilerRange, CUpti_ProfilerReplayMode);
void session_push(struct session *, const char *name);
void session_pop(struct session *);
void session_decode(struct session *);
void session_rewind(struct session *);
bool is_profiled(CUcontext context);
size_t image_size(size_t ranges);
void image_initialize(uint8_t *bytes, size_t size);
struct image *image_at(const uint8_t *bytes);
double value_of(const char *metric, struct work);
/* Checks that it is the one that the device gave. The real libraries cannot read ours. */
const uint8_t *without_availability(const uint8_t *image);
void give_availability(uint8_t *image, size_t *size);
uint32_t version(void);
/* A time of the monotonic clock, on CUPTI's. */
uint64_t stamp(int64_t ns);
void stamp_work(const struct operation *, uint64_t *start, uint64_t *end);
bool has_foreign_clock(void);
void forget_clock(void);
void note_call(const struct call *);
void note_operation(CUcontext, long stream, const struct operation *);
void disable_all(void);
/* Copies a record into the thread's buffer. Its two times, at this offset, are filled in at `ends`. */
void add_record(const void *record, size_t size, size_t times_at, int64_t ends, CUcontext);
void drop_record(void);
bool has_buffers(void);
/* Empties the buffers that are not yet delivered. */
void lose_records(void);
/* The records of a context that do not have their times yet never get them. */
void lose_times(CUcontext);
/* Whether the calling thread has ever called CUDA, and so cannot be racing with a launch. */
extern __thread bool is_programs_thread;
extern __thread uint32_t correlation;
void count_kernel(CUcontext, const struct operation *);
bool replays_kernels(CUcontext);
