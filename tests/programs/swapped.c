/* With -DNAME, a library whose one function computes. Without, a program that loads, calls and unloads
 * libraries in turn, so that each comes to lie where the last one did.
 * usage: swapped keep|delete (LIBRARY FUNCTION MS)... */
#include "common.h"
#include <dlfcn.h>
#include <time.h>

/* Debug information that takes long to unpack. */
#ifdef PADDING
__asm__(".pushsection .debug_loc\n.zero 50000000\n.popsection");
#endif

#ifdef NAME
void NAME(long ms) {
  struct timespec start, now;
  clock_gettime(CLOCK_MONOTONIC, &start);
  do {
    for (volatile int count = 0; count < 20000; count++) continue;
    clock_gettime(CLOCK_MONOTONIC, &now);
  } while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 < ms);
}
#else
int main(int count, char **words) {
  /* The sampler watches a young process's mappings more closely. */
  usleep(600000);
  for (int index = 2; index + 2 < count; index += 3) {
    void *library = dlopen(words[index], RTLD_NOW);
    CHECK(library && (strcmp(words[1], "delete") || !unlink(words[index])));
    nvtxRangePushA(words[index + 1]);
    ((void (*)(long))dlsym(library, words[index + 1]))(atol(words[index + 2]));
    nvtxRangePop();
    CHECK(!dlclose(library));
  }
  return 0;
}
#endif
