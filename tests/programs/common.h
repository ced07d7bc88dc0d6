/* What the test programs share. It compiles as C and as C++. */
#ifdef USE_V2_LIBRARY
#include <nvToolsExt.h>
#else
#include <nvtx3/nvToolsExt.h>
#endif
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef UNCHECKED
#define CHECK(condition) (void)(condition)
#else
#define CHECK(condition) \
  ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), fflush(stdout), _exit(99)))
#endif

static inline nvtxEventAttributes_t named(const char *name) {
  nvtxEventAttributes_t attributes;
  memset(&attributes, 0, sizeof attributes);
  attributes.version = NVTX_VERSION;
  attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = name;
  return attributes;
}

static inline nvtxEventAttributes_t registered(nvtxStringHandle_t name) {
  nvtxEventAttributes_t attributes = named(NULL);
  attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  attributes.message.registered = name;
  return attributes;
}

static inline void ranges(const char *name, long count) {
  while (count-- > 0) {
    nvtxRangePushA(name);
    nvtxRangePop();
  }
}

static inline uint32_t thread_id(void) { return (uint32_t)syscall(SYS_gettid); }

static inline void run_threads(int count, void *(*work)(void *)) {
  pthread_t threads[64];
  for (long index = 0; index < count; index++) CHECK(!pthread_create(&threads[index], NULL, work, (void *)index));
  for (int index = 0; index < count; index++) pthread_join(threads[index], NULL);
}

static inline void expect_success(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static inline long resident_kb(void) {
  long kb = 0;
  char line[128];
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status)) sscanf(line, "VmRSS: %ld", &kb);
  fclose(status);
  return kb;
}
