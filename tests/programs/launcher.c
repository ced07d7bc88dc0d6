/* Runs `PROGRAM FILE` through one of the C library's ways to start a program.
 * usage: launcher WAY PROGRAM FILE */
#include "common.h"
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

int main(int count, char **words) {
  CHECK(count == 4);
  char *way = words[1], *program = words[2], *file = words[3], **both = words + 2, command[4096];
  snprintf(command, sizeof command, "'%s' '%s'", program, file);
  if (!strcmp(way, "system")) return WEXITSTATUS(system(command));
  if (!strcmp(way, "popen")) return WEXITSTATUS(pclose(popen(command, "w")));

  pid_t child = -1;
  if (!strcmp(way, "posix_spawn")) CHECK(!posix_spawn(&child, program, NULL, NULL, both, environ));
  else if (!strcmp(way, "posix_spawnp")) CHECK(!posix_spawnp(&child, program, NULL, NULL, both, environ));
  else if ((child = vfork()) == 0) {
    if (!strcmp(way, "execl")) execl(program, program, file, NULL);
    if (!strcmp(way, "execlp")) execlp(program, program, file, NULL);
    if (!strcmp(way, "execle")) execle(program, program, file, NULL, environ);
    if (!strcmp(way, "execv")) execv(program, both);
    if (!strcmp(way, "execvp")) execvp(program, both);
    if (!strcmp(way, "execve")) execve(program, both, environ);
    if (!strcmp(way, "execvpe")) execvpe(program, both, environ);
    if (!strcmp(way, "fexecve")) fexecve(open(program, O_RDONLY), both, environ);
    _exit(127);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child);
  return WEXITSTATUS(status);
}
