/* Built with -fsanitize=address, it checks for leaks again and again. Each check attaches to every
 * thread with ptrace, as a debugger does, and fails if another tracer is there. */
#include "common.h"
#include <sanitizer/lsan_interface.h>

static int is_done;

static void *compute(void *unused) {
  while (!__atomic_load_n(&is_done, __ATOMIC_RELAXED)) free(malloc(100));
  return unused;
}

int main(void) {
  pthread_t other;
  CHECK(!pthread_create(&other, NULL, compute, NULL));
  for (int round = 0; round < 40; round++) {
    for (volatile int count = 0; count < 1000000; count++) continue;
    CHECK(!__lsan_do_recoverable_leak_check());
  }
  __atomic_store_n(&is_done, 1, __ATOMIC_RELAXED);
  return pthread_join(other, NULL) || puts("no leak") < 0;
}
