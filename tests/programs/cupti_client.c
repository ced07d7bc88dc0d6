/* A program's own profiler, which uses CUPTI as PyTorch's and Triton's do. It prints how many
 * kernels it saw. */
#include "common.h"
#include <cupti.h>
#include <dlfcn.h>
#include <time.h>

/* The hardware suite names a real one. */
static void *cupti(void) { return dlopen(getenv("CLIENT_CUPTI") ? getenv("CLIENT_CUPTI") : "simulated.so", RTLD_NOW); }

#ifdef BY_NAME
#define CUPTI(function) ((__typeof__(&function))dlsym(cupti(), #function))
#else
#define CUPTI(function) function
#endif

enum { BUFFER_BYTES = 3 << 20 };

static const CUpti_ActivityKind KINDS[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_DRIVER};
static CUpti_SubscriberHandle subscriber;
static uint64_t began;
static int kernels;

static uint64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return 3 * (time.tv_sec * 1000000000ULL + time.tv_nsec);
}

static void on_callback(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *call) {}

/* Its buffers are known by their size, which is no power of two. */
static void requested(uint8_t **buffer, size_t *size, size_t *most) { *buffer = malloc(*size = BUFFER_BYTES), *most = 0; }

static void completed(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
  CHECK(size == BUFFER_BYTES);
  for (CUpti_Activity *record = NULL; !CUPTI(cuptiActivityGetNextRecord)(buffer, used, &record);)
    if (record->kind == KINDS[0]) kernels += ((CUpti_ActivityKernel9 *)record)->start - began < now() - began;
  free(buffer);
}

void load(void) { CHECK(cupti()); }

void subscribe(void) { CHECK(!CUPTI(cuptiSubscribe)(&subscriber, on_callback, NULL)); }

void unsubscribe(void) { CHECK(!CUPTI(cuptiUnsubscribe)(subscriber)); }

void finalize(void) { CHECK(!CUPTI(cuptiFinalize)()); }

/* As a client of the newer calls does first. These headers are older than those calls. */
void choose_layout(void) {
  enum { USER_DEFINED_RECORDS = 11 };
  CUptiResult (*set)(CUpti_SubscriberHandle, int, size_t *, void *) = dlsym(cupti(), "cuptiActivitySetAttribute_v2");
  CHECK(!set(subscriber, USER_DEFINED_RECORDS, &(size_t){1}, &(uint8_t){1}));
}

void start(void) {
  CHECK(!CUPTI(cuptiActivityRegisterTimestampCallback)(now) && !CUPTI(cuptiActivityRegisterCallbacks)(requested, completed));
  for (int index = 0; index < 3; index++) CHECK(!CUPTI(cuptiActivityEnable)(KINDS[index]));
  kernels = 0, began = now();
}

void stop(void) {
  for (int index = 0; index < 3; index++) CHECK(!CUPTI(cuptiActivityDisable)(KINDS[index]));
  CHECK(!CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
  printf("%d kernels\n", kernels);
}
