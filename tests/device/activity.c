/* The Activity API. Records have their version's newest layout, and the real library walks them. */
#include "cupti_parts.h"
#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#if CUPTI_API_VERSION >= 130500
typedef CUpti_ActivityKernel13 kernel_record;
#elif CUPTI_API_VERSION >= 130100
typedef CUpti_ActivityKernel11 kernel_record;
#elif CUPTI_API_VERSION >= 130000
typedef CUpti_ActivityKernel10 kernel_record;
#elif CUPTI_API_VERSION > 18
typedef CUpti_ActivityKernel9 kernel_record;
#else
typedef CUpti_ActivityKernel8 kernel_record;
#endif

#if CUPTI_API_VERSION >= 130500
typedef CUpti_ActivityMemcpy7 copy_record;
typedef CUpti_ActivityMemcpyPtoP5 peer_record;
typedef CUpti_ActivityMemset5 fill_record;
typedef CUpti_ActivityCudaEvent3 event_record;
#elif CUPTI_API_VERSION >= 26
typedef CUpti_ActivityMemcpy6 copy_record;
typedef CUpti_ActivityCudaEvent2 event_record;
#else
typedef CUpti_ActivityMemcpy5 copy_record;
typedef CUpti_ActivityCudaEvent event_record;
#endif

#if CUPTI_API_VERSION < 130500
typedef CUpti_ActivityMemcpyPtoP4 peer_record;
typedef CUpti_ActivityMemset4 fill_record;
#endif

#if CUPTI_API_VERSION >= 26
typedef CUpti_ActivitySynchronization2 wait_record;
typedef CUpti_ActivityUnifiedMemoryCounter3 migration_record;
#else
typedef CUpti_ActivitySynchronization wait_record;
typedef CUpti_ActivityUnifiedMemoryCounter2 migration_record;
#endif

#if CUPTI_API_VERSION >= 24
typedef CUpti_ActivityMemory4 memory_record;
#else
typedef CUpti_ActivityMemory3 memory_record;
#endif

#define KIND(name) CUPTI_ACTIVITY_KIND_##name

static bool enabled[CUPTI_ACTIVITY_KIND_COUNT], has_system_ids, counts_migrations, has_newer_client;
/* How often kernels have been switched on. */
static unsigned kernel_sessions;

uint32_t version(void) { return sim_setting("SIM_VERSION", CUPTI_API_VERSION); }

CUptiResult cuptiGetVersion(uint32_t *given) {
  *given = version();
  return CUPTI_SUCCESS;
}

static uint32_t id_of(CUcontext context) { return 1 + context->device; }

CUptiResult cuptiGetContextId(CUcontext context, uint32_t *id) {
  REQUIRE(context);
  *id = id_of(context);
  return CUPTI_SUCCESS;
}

static uint32_t stream_id(CUcontext context, long stream) {
  return stream < 0 ? UINT32_MAX : 7 + SIM_STREAMS * context->device + stream;
}

void note_call(const struct call *call) {
  static __thread uint64_t starts[2];
  CUpti_ActivityKind kind = call->is_runtime ? KIND(RUNTIME) : KIND(DRIVER);
  if (!enabled[kind]) return;
  if (!call->is_exit) starts[call->is_runtime] = stamp(sim_now());
  uint32_t thread = has_system_ids ? (uint32_t)syscall(SYS_gettid) : (uint32_t)pthread_self();
  CUpti_ActivityAPI record = {kind, call->id, starts[call->is_runtime], stamp(sim_now()), getpid(), thread, correlation};
  if (call->is_exit) add_record(&record, sizeof record, 0, 0, NULL);
}

/* From 12.6 to 13.0, CUPTI now and then loses a kernel's times if it has been given a clock. */
static bool loses_times(const struct operation *work) {
  static unsigned kernels;
  return work->kind == KERNEL && has_foreign_clock() && version() >= 24 && version() < 130100 && ++kernels % 1000 == 0;
}

void note_operation(CUcontext context, long stream, const struct operation *work) {
  static long operations;
  long every = work->kind <= FILL ? sim_setting("SIM_LOSE", 0) : 0, place = every ? ++operations % every : -1;
  if (place == 0) return drop_record();
  uint64_t start, end;
  stamp_work(work, &start, &end);
  if (place == 1 || loses_times(work)) start = end = 0;
  uint32_t context_id = id_of(context), device = context->device;
  uint32_t call_id = work->graph && kernel_sessions > 1 && sim_setting("SIM_GRAPH_IDS", 0) ? 0 : correlation;
#define ADD(type, name, times_at, ...) \
  if (enabled[KIND(name)]) add_record(&(type){.kind = KIND(name), __VA_ARGS__}, sizeof(type), times_at, work->end, context); \
  return
#define IN_STREAM .correlationId = call_id, .contextId = context_id, .streamId = stream_id(context, stream)
#define WORK(type, name, ...) \
  ADD(type, name, offsetof(type, start), .start = start, .end = end, .deviceId = device, .graphId = work->graph, IN_STREAM, __VA_ARGS__)
  switch (work->kind) {
    case KERNEL:
      WORK(kernel_record, CONCURRENT_KERNEL, .name = work->name, .gridX = work->blocks, .gridY = 1, .gridZ = 1,
           .blockX = work->threads, .blockY = 1, .blockZ = 1, .registersPerThread = 64, .dynamicSharedMemory = work->shared_bytes);
    case COPY:
      WORK(copy_record, MEMCPY, .bytes = work->bytes, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, .srcKind = work->variety,
           .dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE);
    case PEER_COPY:
      WORK(peer_record, MEMCPY2, .bytes = work->bytes, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP,
           .srcKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, .dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE);
    case FILL:
      WORK(fill_record, MEMSET, .bytes = work->bytes, .memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE);
    case MIGRATION:
      ADD(migration_record, UNIFIED_MEMORY_COUNTER, 0, .start = start, .end = end, .value = work->bytes, .dstId = device,
          .counterKind = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD);
    case WAIT:
      ADD(wait_record, SYNCHRONIZATION, 0, .start = start, .end = end, .type = work->variety,
          .cudaEventId = work->event ? work->event : UINT32_MAX, IN_STREAM);
    case EVENT:
      ADD(event_record, CUDA_EVENT, 0, .eventId = work->event, IN_STREAM);
    case DELAY:
#if CUPTI_API_VERSION >= 22
      ADD(CUpti_ActivityOverhead3, OVERHEAD, 0, .overheadKind = work->variety, .start = start, .end = end, .correlationId = call_id,
          .overheadData = work->variety == CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL ? malloc(16) : NULL);
#else
      return;
#endif
    case ALLOCATION:
    case RELEASE:
      ADD(memory_record, MEMORY2, 0, .timestamp = start, .bytes = work->bytes, .deviceId = device, .memoryKind = work->variety,
          .memoryOperationType = work->kind == RELEASE ? CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE : CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION);
  }
}

#if CUPTI_API_VERSION >= 130500
/* This version is simulated over an older library, whose records are shorter. */
CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CUpti_Activity **record) {
  static const size_t sizes[CUPTI_ACTIVITY_KIND_COUNT] = {
      [KIND(CONCURRENT_KERNEL)] = sizeof(kernel_record), [KIND(MEMCPY)] = sizeof(copy_record),
      [KIND(MEMCPY2)] = sizeof(peer_record),             [KIND(MEMSET)] = sizeof(fill_record),
      [KIND(SYNCHRONIZATION)] = sizeof(wait_record),     [KIND(CUDA_EVENT)] = sizeof(event_record),
      [KIND(MEMORY2)] = sizeof(memory_record),           [KIND(UNIFIED_MEMORY_COUNTER)] = sizeof(migration_record),
      [KIND(DRIVER)] = sizeof(CUpti_ActivityAPI),        [KIND(RUNTIME)] = sizeof(CUpti_ActivityAPI),
      [KIND(OVERHEAD)] = sizeof(CUpti_ActivityOverhead3),
  };
  uint8_t *next = *record ? (uint8_t *)*record + sizes[(*record)->kind] : buffer;
  *record = (CUpti_Activity *)next;
  return next >= buffer + used ? CUPTI_ERROR_MAX_LIMIT_REACHED : (*record)->kind ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_KIND;
}

CUptiResult cuptiActivityGetEnabledKinds(CUpti_SubscriberHandle subscriber, CUpti_ActivityKind *list, uint32_t *room, uint32_t *count) {
  REQUIRE(!subscriber && !list && !room);
  *count = 0;
  for (int kind = 0; kind < CUPTI_ACTIVITY_KIND_COUNT; kind++) *count += enabled[kind];
  return CUPTI_SUCCESS;
}

/* After one of the newer calls, a process cannot go back to the older ones. */
CUptiResult cuptiActivitySetAttribute_v2(CUpti_SubscriberHandle subscriber, CUpti_ActivityAttribute attribute, size_t *size, void *value) {
  REQUIRE(subscriber && attribute == CUPTI_ACTIVITY_ATTR_USER_DEFINED_RECORDS && size && value);
  has_newer_client = true;
  return CUPTI_SUCCESS;
}
#endif

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
  has_system_ids = type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableAllSyncRecords(uint8_t enable) {
  (void)enable;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig *configs, uint32_t count) {
  MAY_FAIL;
  REQUIRE(count > 0 && configs[count - 1].enable && !enabled[KIND(UNIFIED_MEMORY_COUNTER)]);
  counts_migrations = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  /* That kind would serialise the program's kernels. */
  REQUIRE(has_buffers() && kind != KIND(KERNEL) && (kind != KIND(UNIFIED_MEMORY_COUNTER) || counts_migrations));
  REQUIRE(!has_newer_client);
  MAY_FAIL;
  kernel_sessions += kind == KIND(CONCURRENT_KERNEL) && !enabled[kind];
  enabled[kind] = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  /* Older versions may deadlock with a launch. */
  REQUIRE(version() >= 130001 || kind != KIND(CONCURRENT_KERNEL) || is_programs_thread);
  enabled[kind] = false;
  return CUPTI_SUCCESS;
}

void disable_all(void) { memset(enabled, 0, sizeof enabled); }

CUptiResult cuptiGetStreamIdEx(CUcontext context, CUstream stream, uint8_t per_thread, uint32_t *id) {
  REQUIRE(context && !per_thread);
  *id = stream_id(context, (long)stream);
  return CUPTI_SUCCESS;
}
