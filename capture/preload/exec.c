/* Stands in for each function of the C library that starts a program, and passes the library on. */
#include "preload.h"
#include <alloca.h>
#include <dlfcn.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct {
  typeof(execve) *execve;
  typeof(execvpe) *execvpe;
  typeof(fexecve) *fexecve;
  typeof(posix_spawn) *posix_spawn;
  typeof(posix_spawnp) *posix_spawnp;
  typeof(system) *system;
  typeof(popen) *popen;
} real;

/* Early, since dlsym is not safe after a vfork. */
__attribute__((constructor)) static void find_real_functions(void) {
  real.execve = dlsym(RTLD_NEXT, "execve");
  real.execvpe = dlsym(RTLD_NEXT, "execvpe");
  real.fexecve = dlsym(RTLD_NEXT, "fexecve");
  real.posix_spawn = dlsym(RTLD_NEXT, "posix_spawn");
  real.posix_spawnp = dlsym(RTLD_NEXT, "posix_spawnp");
  real.system = dlsym(RTLD_NEXT, "system");
  real.popen = dlsym(RTLD_NEXT, "popen");
}

/* Another library's constructor may start a program before ours has run. */
#define REAL(name) (real.name ? real.name : (find_real_functions(), real.name))

/* The environment to give `program`. A copy lies on the caller's stack. */
#define FOR_CHILD(program, environment) \
  (should_preload(program, environment) ? with_preload(environment, alloca(room_for(environment))) : environment)

EXPORTED int execve(const char *program, char *const words[], char *const environment[]) {
  char *const *given = FOR_CHILD(program, environment);
  return REAL(execve)(program, words, given);
}

EXPORTED int execvpe(const char *name, char *const words[], char *const environment[]) {
  char *const *given = FOR_CHILD(name, environment);
  return REAL(execvpe)(name, words, given);
}

EXPORTED int fexecve(int file, char *const words[], char *const environment[]) {
  char *const *given = FOR_CHILD(NULL, environment);
  return REAL(fexecve)(file, words, given);
}

EXPORTED int posix_spawn(pid_t *child, const char *program, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, char *const words[], char *const environment[]) {
  char *const *given = FOR_CHILD(program, environment);
  return REAL(posix_spawn)(child, program, actions, attributes, words, given);
}

EXPORTED int posix_spawnp(pid_t *child, const char *name, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const words[], char *const environment[]) {
  char *const *given = FOR_CHILD(name, environment);
  return REAL(posix_spawnp)(child, name, actions, attributes, words, given);
}

EXPORTED int execv(const char *program, char *const words[]) { return execve(program, words, environ); }

EXPORTED int execvp(const char *name, char *const words[]) { return execvpe(name, words, environ); }

enum environment_source { OWN_ENVIRONMENT, AFTER_THE_WORDS };

/* Calls `exec` with the words of an execl function as a list. */
static int exec_listed(typeof(execve) *exec, const char *program, const char *first, va_list others,
                       enum environment_source source) {
  va_list counted;
  size_t count = 0;
  va_copy(counted, others);
  for (const char *word = first; word; word = va_arg(counted, const char *)) count++;
  va_end(counted);

  char *words[count + 1];
  words[0] = (char *)first;
  for (size_t index = 1; index <= count; index++) words[index] = va_arg(others, char *);
  return exec(program, words, source == AFTER_THE_WORDS ? va_arg(others, char **) : environ);
}

#define DEFINE_EXECL(name, exec, source)                              \
  EXPORTED int name(const char *program, const char *first, ...) {    \
    va_list others;                                                   \
    va_start(others, first);                                          \
    int result = exec_listed(exec, program, first, others, source);   \
    va_end(others);                                                   \
    return result;                                                    \
  }

DEFINE_EXECL(execl, execve, OWN_ENVIRONMENT)
DEFINE_EXECL(execlp, execvpe, OWN_ENVIRONMENT)
DEFINE_EXECL(execle, execve, AFTER_THE_WORDS)

/* system and popen take no environment, and start their shell where no library can stand in. So that
 * shell is told to replace itself with one that has the library. */
static const char BEFORE_PATH[] = "LD_PRELOAD=\"${LD_PRELOAD+$LD_PRELOAD:}\"'";
static const char BEFORE_COMMAND[] = "' exec /bin/sh -c '";
static const char AFTER_COMMAND[] = "' sh";
static const char QUOTED_QUOTE[] = "'\\''";
/* Linux refuses a longer argument. */
enum { LONGEST_ARGUMENT = 128 << 10 };

/* The command to run in the place of `command`, to be freed. NULL if it must run as it is. */
static char *through_preloaded_shell(const char *command) {
  if (!command || !should_preload(NULL, environ)) return NULL;
  size_t bytes = sizeof BEFORE_PATH + strlen(own_path()) + sizeof BEFORE_COMMAND + sizeof AFTER_COMMAND;
  for (const char *next = command; *next; next++) bytes += *next == '\'' ? strlen(QUOTED_QUOTE) : 1;
  char *text = bytes < LONGEST_ARGUMENT ? malloc(bytes) : NULL;
  if (!text) return NULL;

  char *end = stpcpy(stpcpy(stpcpy(text, BEFORE_PATH), own_path()), BEFORE_COMMAND);
  for (const char *next = command; *next; next++) {
    if (*next == '\'') end = stpcpy(end, QUOTED_QUOTE);
    else *end++ = *next;
  }
  strcpy(end, AFTER_COMMAND);
  return text;
}

EXPORTED int system(const char *command) {
  char *replacement = through_preloaded_shell(command);
  int status = REAL(system)(replacement ? replacement : command);
  free(replacement);
  return status;
}

EXPORTED FILE *popen(const char *command, const char *mode) {
  char *replacement = through_preloaded_shell(command);
  FILE *pipe = REAL(popen)(replacement ? replacement : command, mode);
  free(replacement);
  return pipe;
}
