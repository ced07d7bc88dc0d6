/* Preloaded, it stands in for Yama on a kernel that has none. The process may not be looked at until it
 * names a ptracer, and again once it has taken that back. Each call is printed. */
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PR_SET_DUMPABLE = 4, PR_SET_PTRACER = 0x59616d61 };

int prctl(int option, unsigned long first, unsigned long second, unsigned long third, unsigned long fourth) {
  if (option != PR_SET_PTRACER) return syscall(SYS_prctl, option, first, second, third, fourth);
  dprintf(STDOUT_FILENO, "ptracer %ld\n", (long)first);
  /* For a kernel that has Yama after all. */
  syscall(SYS_prctl, option, first, second, third, fourth);
  return syscall(SYS_prctl, PR_SET_DUMPABLE, first != 0, 0, 0, 0);
}
