/* Runs a command as a user who is not root. After `no-perf`, perf events are refused, as in Docker.
 * With `-as-is` after either word it keeps the user.
 * usage: confined perf|no-perf|perf-as-is|no-perf-as-is COMMAND... */
#include "common.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

enum { NOBODY = 65534 };

int main(int count, char **words) {
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_perf_event_open, 0, 1),
      BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
  };
  CHECK(count > 2 && (getuid() || strstr(words[1], "as-is") || (!setgid(NOBODY) && !setuid(NOBODY))) && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  CHECK(!strncmp(words[1], "perf", 4) || !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}));
  return execvp(words[2], words + 2);
}
