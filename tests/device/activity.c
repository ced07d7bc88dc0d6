/* The Activity API. Records have their version's newest layout, and the real library walks them.
 * An operation's record comes once it has finished, in a buffer that another thread delivers late. */
#include "cupti_parts.h"
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#if CUPTI_API_VERSION >= 130100
typedef CUpti_ActivityKernel11 kernel_record;
#elif CUPTI_API_VERSION > 18
typedef CUpti_ActivityKernel9 kernel_record;
#else
typedef CUpti_ActivityKernel8 kernel_record;
#endif
#if CUPTI_API_VERSION >= 26
typedef CUpti_ActivityMemcpy6 copy_record;
#else
typedef CUpti_ActivityMemcpy5 copy_record;
#endif

enum { STREAMS = 8, MOST_PENDING = 1 << 16, LATENCY_NS = 5000, DELIVERY_US = 40000 };

struct pending {
  struct operation operation;
  /* For a call, and zero for an operation. */
  int call;
  uint32_t correlation, device, stream_or_thread;
  uint64_t start, end;
};

static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static CUpti_TimestampCallbackFunc now;
static bool enabled[CUPTI_ACTIVITY_KIND_COUNT], has_system_ids;
static double ticks_per_ns;
static struct pending pending[MOST_PENDING];
static size_t waiting, dropped, operations;
static uint32_t correlations;
static uint64_t busy_until[SIM_DEVICES][STREAMS];
static __thread struct pending this_call;
static pthread_mutex_t delivering = PTHREAD_MUTEX_INITIALIZER;

static long setting(const char *name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }
static uint32_t stream_id(CUcontext context, CUstream stream) { return 7 + STREAMS * context->device + (uintptr_t)stream; }

static size_t write_record(uint8_t *at, const struct pending *one) {
#define RECORD(type, ...) (*(type *)at = (type){.start = one->start, .end = one->end, .correlationId = one->correlation, __VA_ARGS__}, sizeof(type))
#define WORK(type, KIND, ...) RECORD(type, .kind = CUPTI_ACTIVITY_KIND_##KIND, .deviceId = one->device, .streamId = one->stream_or_thread, __VA_ARGS__)
  const struct operation *work = &one->operation;
  if (one->call) return RECORD(CUpti_ActivityAPI, .kind = CUPTI_ACTIVITY_KIND_DRIVER, .cbid = one->call, .threadId = one->stream_or_thread);
  if (work->kind == COPY) return WORK(copy_record, MEMCPY, .bytes = work->bytes, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD);
  if (work->kind == PEER_COPY) return WORK(CUpti_ActivityMemcpyPtoP4, MEMCPY2, .bytes = work->bytes, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP);
  if (work->kind == FILL) return WORK(CUpti_ActivityMemset4, MEMSET, .bytes = work->bytes);
  return WORK(kernel_record, CONCURRENT_KERNEL, .name = work->name, .gridX = work->blocks, .gridY = 1, .gridZ = 1, .blockX = 128, .blockY = 1, .blockZ = 1);
}

/* Forced, it also gives the records of unfinished work, without times. Returns whether to go on. */
static bool deliver_buffer(bool is_forced) {
  uint8_t *buffer = NULL;
  size_t size = 0, most, used = 0, kept = 0;
  {
    LOCKED;
    uint64_t time = now();
    for (size_t index = 0; index < waiting; index++) {
      struct pending one = pending[index];
      if (one.end > time && is_forced) one.start = one.end = 0;
      if (one.end <= time && !buffer) request(&buffer, &size, &most);
      REQUIRE((uintptr_t)buffer % 8 == 0);
      if (one.end <= time && used + 512 <= size) used += write_record(buffer + used, &one);
      else pending[kept++] = pending[index];
    }
    waiting = kept;
  }
  if (buffer) complete(NULL, 0, buffer, size, used);
  return buffer && used + 512 > size;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  REQUIRE(!sim_is_forked() && request);
  pthread_mutex_lock(&delivering);
  while (deliver_buffer(flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)) continue;
  pthread_mutex_unlock(&delivering);
  return CUPTI_SUCCESS;
}

static void *deliver_late(void *unused) {
  while (!usleep(DELIVERY_US)) cuptiActivityFlushAll(0);
  return unused;
}

static void add(struct pending one) {
  LOCKED;
  if (waiting < MOST_PENDING) pending[waiting++] = one;
  else dropped++;
}

void note_call(int id, bool is_exit) {
  if (!enabled[CUPTI_ACTIVITY_KIND_DRIVER]) return;
  if (is_exit) {
    this_call.end = now();
    add(this_call);
    /* As a real launch blocks on a full queue. */
    while (waiting > MOST_PENDING / 2) cuptiActivityFlushAll(0);
    return;
  }
  uint32_t thread = has_system_ids ? (uint32_t)syscall(SYS_gettid) : (uint32_t)pthread_self();
  this_call = (struct pending){.call = id, .correlation = __sync_add_and_fetch(&correlations, 1), .stream_or_thread = thread, .start = now()};
}

void note_operation(CUcontext context, CUstream stream, const struct operation *operation) {
  static const int kinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET};
  if (!enabled[kinds[operation->kind]]) return;
  uint64_t *until = &busy_until[context->device][(uintptr_t)stream], start = now() + LATENCY_NS * ticks_per_ns;
  double ns = (operation->blocks + operation->bytes / 1000.0) * setting("SIM_BLOCK_NS", 1000) * (1 + sim_is_hot[sim_physical(context->device)]);
  struct pending one = {*operation, 0, this_call.correlation, context->device, stream_id(context, stream), start > *until ? start : *until};
  *until = one.end = one.start + ns * ticks_per_ns;
  long every = setting("SIM_LOSE", 0), place = every ? (long)++operations % every : -1;
  if (place == 1) one.start = one.end = 0;
  if (place == 0) dropped++;
  else add(one);
}

void wait_for(CUcontext context) {
  for (int stream = 0; stream < STREAMS; stream++)
    while (now && now() < busy_until[context->device][stream]) usleep(50);
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc given) {
  REQUIRE(has_subscriber() && !enabled[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL]);
  int64_t ns = sim_now(), ticks = given();
  usleep(3000);
  ticks_per_ns = (double)(given() - ticks) / (sim_now() - ns);
  now = given;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
  has_system_ids = type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc requested, CUpti_BuffersCallbackCompleteFunc completed) {
  REQUIRE(!request && now);
  request = requested, complete = completed;
  pthread_t thread;
  REQUIRE(getenv("SIM_ONLY_FLUSHES") || !pthread_create(&thread, NULL, deliver_late, NULL));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  /* That kind would serialise the program's kernels. */
  REQUIRE(request && kind != CUPTI_ACTIVITY_KIND_KERNEL);
  MAY_FAIL;
  enabled[kind] = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) {
  REQUIRE(!context && !stream);
  LOCKED;
  *count = dropped, dropped = 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetStreamIdEx(CUcontext context, CUstream stream, uint8_t per_thread, uint32_t *id) {
  REQUIRE(context && !per_thread);
  *id = stream_id(context, stream);
  return CUPTI_SUCCESS;
}
