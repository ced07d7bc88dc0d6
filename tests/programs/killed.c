/* usage: killed FILE MICROSECONDS
 * A child emits on four threads and notes, in memory shared through FILE, how many of each
 * thread's marks have returned. The parent kills it with SIGKILL that long after its first. */
#include "common.h"
#include <fcntl.h>
#include <sys/mman.h>

enum { THREADS = 4 };
static volatile uint64_t *confirmed;

static void *emit(void *index) {
  char name[16], step[32];
  sprintf(name, "mark %ld", (long)index);
  nvtxEventAttributes_t attributes = named(name);
  attributes.payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64;
  for (uint64_t count = 1;; count++) {
    sprintf(step, "step %d", (int)(count % 7));
    nvtxRangePushA(step);
    attributes.payload.ullValue = count;
    nvtxMarkEx(&attributes);
    confirmed[(long)index] = count;
    nvtxRangePop();
  }
  return NULL;
}

int main(int count, char **arguments) {
  int file = open(arguments[1], O_RDWR | O_CREAT | O_TRUNC, 0644);
  CHECK(count == 3 && !ftruncate(file, THREADS * sizeof *confirmed));
  confirmed = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  pid_t child = fork();
  if (!child) run_threads(THREADS, emit);
  while (!(confirmed[0] | confirmed[1] | confirmed[2] | confirmed[3])) usleep(20);
  usleep(atoi(arguments[2]));
  kill(child, SIGKILL);
  waitpid(child, NULL, 0);
  return 0;
}
