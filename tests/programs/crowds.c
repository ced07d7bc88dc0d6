/* Many threads or processes, and waits that a stop interrupts. Its argument chooses one scene, and what
 * it prints does not depend on timing. */
#include "common.h"
#include <poll.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>

#define APART __attribute__((noinline, noipa))

static double now_ms(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

/* Nearly all of this is spent in the vdso. */
static inline __attribute__((always_inline)) void spin(double ms) {
  for (double end = now_ms(CLOCK_MONOTONIC) + ms; now_ms(CLOCK_MONOTONIC) < end;) continue;
}

APART void early(double ms) { spin(ms); }
APART void late(double ms) { spin(ms); }

static void *wake_often(void *unused) {
  for (;;) usleep(100000);
  return unused;
}

/* A thread that only computes never gives up its core of its own accord, unless it is stopped. */
static void compute_beside(int threads) {
  pthread_attr_t small;
  CHECK(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, 1 << 17));
  for (int index = 0; index < threads; index++) CHECK(!pthread_create(&(pthread_t){0}, &small, wake_often, NULL));
  struct rusage before, after;
  early(300);
  CHECK(!getrusage(RUSAGE_THREAD, &before));
  early(700);
  CHECK(!getrusage(RUSAGE_THREAD, &after));
  printf("stopped %ld times\n", after.ru_nvcsw - before.ru_nvcsw);
}

static pid_t in_child(void (*work)(double), double ms) {
  pid_t child = fork();
  if (!child) work(ms), _exit(0);
  return child;
}

APART static void linger(double ms) { usleep(ms * 1000); }

static void hide(double ms) {
  early(100);
  CHECK(!prctl(PR_SET_DUMPABLE, 0));
  early(ms);
}

/* First children that come and go, and then as many at once, beside one that computes. */
static void have_children(int count) {
  for (int index = 0; index < count; index++) expect_success(in_child(early, 12));
  for (int index = 0; index < count; index++) in_child(linger, 1500);
  in_child(late, 1000);
  for (int status; wait(&status) > 0;) CHECK(status == 0);
  puts("all ended");
}

static void *wait_for_a_second(void *kind) {
  int ends[2];
  sem_t never;
  struct timespec until;
  CHECK(!pipe(ends) && !sem_init(&never, 0, 0) && !clock_gettime(CLOCK_REALTIME, &until));
  until.tv_sec++;
  nvtxRangePushA((const char *[]){"io", "sleep", "lock"}[(long)kind]);
  if ((long)kind == 0) CHECK(poll(&(struct pollfd){ends[0], POLLIN}, 1, 1000) == 0);
  if ((long)kind == 1) CHECK(!usleep(1000000));
  if ((long)kind == 2) CHECK(sem_timedwait(&never, &until) < 0 && errno == ETIMEDOUT);
  nvtxRangePop();
  return NULL;
}

static void stop_parent(double ms) {
  linger(ms);
  CHECK(!kill(getppid(), SIGSTOP));
  linger(10);
  CHECK(!kill(getppid(), SIGCONT));
}

/* In a child of its own, so that no shell sees its job stop. */
static void wait_through_a_stop(double ms) {
  nvtxMarkA("begin");
  pid_t stopper = in_child(stop_parent, ms);
  run_threads(3, wait_for_a_second);
  expect_success(stopper);
}

int main(int count, char **words) {
  if (!strcmp(words[1], "threads")) compute_beside(atoi(words[2]));
  if (!strcmp(words[1], "children")) have_children(atoi(words[2]));
  if (!strcmp(words[1], "hidden")) expect_success(in_child(hide, 200));
  if (!strcmp(words[1], "restarted")) expect_success(in_child(wait_through_a_stop, 150));
  puts("done");
  return 0;
}
