/* Makes NVTX calls from a timer's handler and from inside malloc, while threads make their own.
 * Prints how many marks each of the two made. */
#include "common.h"
#include <stdatomic.h>
#include <sys/time.h>

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);
static atomic_long from_handler, from_malloc;
static volatile int is_loaded;

static void note_allocation(void) {
  if (!is_loaded) return;
  from_malloc++;
  nvtxMarkA("malloc");
}

void *malloc(size_t size) { return note_allocation(), __libc_malloc(size); }

void *calloc(size_t count, size_t size) { return note_allocation(), __libc_calloc(count, size); }

static void on_timer(int signal) {
  int before = errno;
  from_handler++;
  nvtxMarkA("handler");
  CHECK(errno == before && signal == SIGALRM);
}

static void *work(void *unused) {
  sigset_t timer;
  sigemptyset(&timer);
  sigaddset(&timer, SIGALRM);
  pthread_sigmask(SIG_UNBLOCK, &timer, NULL);
  for (int index = 0; index < 200000; index++) {
    char name[32];
    sprintf(name, "work %d", index % 5000);
    CHECK(nvtxRangePushA(name) == 0);
    void *volatile block = index % 100 ? NULL : malloc(100);
    free(block);
    CHECK(nvtxRangePop() == 0);
  }
  pthread_sigmask(SIG_BLOCK, &timer, NULL);
  return unused;
}

int main(void) {
  pthread_key_t key = 0;
  /* The library's key is then one for which the C library allocates. */
  while (key < 40) pthread_key_create(&key, NULL);
  nvtxInitialize(NULL);
  is_loaded = 1;
  struct itimerval often = {{0, 100}, {0, 100}}, never = {{0, 0}, {0, 0}};
  signal(SIGALRM, on_timer);
  setitimer(ITIMER_REAL, &often, NULL);
  sigset_t timer;
  sigemptyset(&timer);
  sigaddset(&timer, SIGALRM);
  pthread_sigmask(SIG_BLOCK, &timer, NULL);
  run_threads(2, work);
  setitimer(ITIMER_REAL, &never, NULL);
  is_loaded = 0;
  printf("%ld %ld\n", from_handler, from_malloc);
  return 0;
}
