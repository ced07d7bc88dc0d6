/* Runs 10,000 short threads. Prints the memory in use after the first 1,000, and at the end. */
#include "common.h"

static void *brief(void *unused) {
  nvtxNameOsThreadA(thread_id(), "brief");
  nvtxRangePushA("request");
  ranges("part", 10);
  nvtxRangePop();
  return unused;
}

int main(void) {
  for (int done = 8; done <= 10000; done += 8) {
    run_threads(8, brief);
    if (done == 1000 || done == 10000) printf("%ld\n", resident_kb());
  }
  return 0;
}
