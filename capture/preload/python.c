/* Starts the annotator of the recording library, if this process is a CPython of 3.9 or later.
 *
 * Every interpreter imports the built-in module posix as it starts, before site and before any code of
 * the program. So this takes the place of the function that makes that module. An audit hook would serve
 * too, but it cannot be removed, and slows each call of id() or sys._getframe(). */
#include "preload.h"
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct built_in_module {
  const char *name;
  void *(*make)(void);
};

/* Both are null in any other program. The function came with 3.9. */
extern struct built_in_module *PyImport_Inittab __attribute__((weak, visibility("default")));
extern void *PyInterpreterState_Get(void) __attribute__((weak, visibility("default")));

static void *(*make_posix)(void);

static void start_annotator(void) {
  const char *path = getenv("NVTX_INJECTION64_PATH");
  void *library = path ? dlopen(path, RTLD_LAZY) : NULL;
  void (*start)(void) = library ? dlsym(library, "nvtx_python_start") : NULL;
  if (start) start();
}

static void *start_and_make_posix(void) {
  start_annotator();
  return make_posix();
}

__attribute__((constructor)) static void wait_for_python(void) {
  if (!&PyImport_Inittab || !PyInterpreterState_Get || !value_in(environ, ANNOTATE_PREFIX)) return;
  for (struct built_in_module *module = PyImport_Inittab; module->name; module++) {
    if (strcmp(module->name, "posix") == 0) {
      make_posix = module->make;
      module->make = start_and_make_posix;
    }
  }
}
