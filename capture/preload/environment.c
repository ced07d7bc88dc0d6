/* Hides the library from this program's LD_PRELOAD, and adds it to a child's.
 *
 * It is added as ":PATH" after the program's own value, or as "PATH" if there is none. So taking it
 * out again gives exactly what was there: a value, an empty one, or no variable. */
#include "preload.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NULL until the library has been hidden. */
static const char *path;
static uid_t owner;
static const ElfW(Ehdr) * own_header;

const char *own_path(void) { return path; }

/* Before 2.33, glibc exports no function stat. */
static bool read_status(const char *file, struct stat *status) {
  return syscall(SYS_newfstatat, AT_FDCWD, file, status, 0) == 0;
}

static size_t count_of(char *const environment[]) {
  size_t count = 0;
  while (environment && environment[count]) count++;
  return count;
}

static bool starts_with(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

const char *value_in(char *const environment[], const char *prefix) {
  for (char *const *entry = environment; entry && *entry; entry++) {
    if (starts_with(*entry, prefix)) return *entry + strlen(prefix);
  }
  return NULL;
}

size_t room_for(char *const environment[]) {
  const char *own_value = value_in(environment, PRELOAD_PREFIX);
  size_t list_bytes = (count_of(environment) + 2) * sizeof(char *);
  size_t value_bytes = own_value ? strlen(own_value) : 0;
  return list_bytes + sizeof PRELOAD_PREFIX + value_bytes + strlen(":") + strlen(path);
}

/* Copies the list into `room`, with `preload` in the place of its LD_PRELOAD. NULL leaves that out. */
static char **replace_preload(char *const environment[], char *preload, void *room) {
  char **next = room;
  for (char *const *entry = environment; *entry; entry++) {
    if (!starts_with(*entry, PRELOAD_PREFIX)) {
      *next++ = *entry;
    } else if (preload) {
      *next++ = preload;
      preload = NULL;
    }
  }
  next[0] = preload;
  next[1] = NULL;
  return room;
}

/* The part of `room` that lies after the list. */
static char *text_in(char *const environment[], void *room) {
  return (char *)room + (count_of(environment) + 2) * sizeof(char *);
}

char **with_preload(char *const environment[], void *room) {
  const char *own_value = value_in(environment, PRELOAD_PREFIX);
  char *preload = text_in(environment, room);
  char *end = stpcpy(preload, PRELOAD_PREFIX);
  if (own_value) end = stpcpy(stpcpy(end, own_value), ":");
  strcpy(end, path);
  return replace_preload(environment, preload, room);
}

/* Opens the file that execvp would run. */
static int open_program(const char *program) {
  const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
  if (strchr(program, '/')) return open(program, flags);
  const char *next = value_in(environ, "PATH=");
  while (next) {
    const char *end = strchrnul(next, ':');
    char candidate[PATH_MAX];
    if (end - next + strlen("/") + strlen(program) < sizeof candidate) {
      char *name = mempcpy(candidate, next, end - next);
      /* An empty entry is the current folder. */
      strcpy(end == next ? name : stpcpy(name, "/"), program);
      if (access(candidate, X_OK) == 0) return open(candidate, flags);
    }
    next = *end ? end + 1 : NULL;
  }
  return -1;
}

/* The loader complains on stderr if a program of another machine or word size gets the library. */
static bool is_for_another_machine(const char *program) {
  ElfW(Ehdr) header;
  int file = program ? open_program(program) : -1;
  if (file < 0) return false;
  bool is_whole = pread(file, &header, sizeof header, 0) == sizeof header;
  close(file);
  return is_whole && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
         (header.e_ident[EI_CLASS] != own_header->e_ident[EI_CLASS] ||
          header.e_machine != own_header->e_machine);
}

/* It also complains of a file that it cannot read, as after a setuid or a chroot. And a file that has
 * been deleted could have been made again by another user. */
static bool is_still_there(void) {
  struct stat status;
  return access(path, R_OK) == 0 && read_status(path, &status) && status.st_uid == owner;
}

bool should_preload(const char *program, char *const environment[]) {
  if (!path || !value_in(environment, ANNOTATE_PREFIX)) return false;
  const char *own_value = value_in(environment, PRELOAD_PREFIX);
  if (own_value && strstr(own_value, path)) return false;
  int saved_errno = errno;
  bool can_load = is_still_there() && !is_for_another_machine(program);
  errno = saved_errno;
  return can_load;
}

/* Writes the variable without the library into `text`. NULL if nothing else was in it. */
static char *without_library(const char *value, const char *found, char *text) {
  size_t before = found - value;
  const char *after = found + strlen(path);
  if (before == 0 && *after == '\0') return NULL;
  /* One separator goes with it. */
  if (before > 0) before--;
  else after++;
  strcpy(mempcpy(stpcpy(text, PRELOAD_PREFIX), value, before), after);
  return text;
}

/* The first list stays as it was, since Go reads that one and starts programs without the C library. */
__attribute__((constructor)) static void hide_library(void) {
  Dl_info library;
  struct stat status;
  int saved_errno = errno;
  const char *value = value_in(environ, PRELOAD_PREFIX);
  bool is_known = value && dladdr(&path, &library) && read_status(library.dli_fname, &status);
  const char *found = is_known ? strstr(value, library.dli_fname) : NULL;
  if (found) {
    path = library.dli_fname;
    owner = status.st_uid;
    own_header = library.dli_fbase;
    /* Not from malloc, where a leak checker would report it. */
    void *room = mmap(NULL, room_for(environ), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room != MAP_FAILED) {
      char *rest = without_library(value, found, text_in(environ, room));
      environ = replace_preload(environ, rest, room);
    }
  }
  errno = saved_errno;
}
