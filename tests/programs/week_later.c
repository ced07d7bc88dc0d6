/* Preloaded, it makes the clocks of a process read a week later. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
  int result = syscall(SYS_clock_gettime, clock, time);
  time->tv_sec += 7 * 86400;
  return result;
}
