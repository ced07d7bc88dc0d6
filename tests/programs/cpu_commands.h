/* The puppet's commands that give the CPU's counters known work. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

static void touch_fresh_pages(long pages) {
  long size = sysconf(_SC_PAGESIZE);
  volatile char *memory = mmap(NULL, pages * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise((void *)memory, pages * size, MADV_NOHUGEPAGE);
  while (pages-- > 0) memory[pages * size] = 1;
}

static void compute(long milliseconds) {
  long long until = clock_ns(CLOCK_THREAD_CPUTIME_ID) + milliseconds * 1000000;
  while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < until) continue;
}

/* As the default profile of a container does. */
static void deny_perf_events(void) {
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
  CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

static int obey_cpu(char *command) {
  if (!strcmp(command, "touch")) touch_fresh_pages(number());
  ON("compute") compute(number());
  ON("deny-perf") deny_perf_events();
  else return 0;
  return 1;
}
