/* A thread with a cancellation pending fills many chunks. No NVTX call is a cancellation point. */
#include "common.h"

static void *work(void *unused) {
  pthread_cancel(pthread_self());
  ranges("while cancelled", 200000);
  pthread_testcancel();
  CHECK(!"cancelled");
  return unused;
}

int main(void) {
  nvtxInitialize(NULL);
  run_threads(1, work);
  return 0;
}
