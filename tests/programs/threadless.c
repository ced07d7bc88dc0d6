/* Before glibc 2.34, a host need not have libpthread, and the library brings it in late.
 * Makes ranges on both sides of a fork, and prints the version of the glibc that it runs on. */
#include "common.h"
#include <dlfcn.h>
#include <gnu/libc-version.h>

int main(void) {
  CHECK(!dlsym(RTLD_DEFAULT, "pthread_create"));
  ranges("threadless", 100000);
  pid_t child = fork();
  ranges("threadless", 100000);
  if (child) {
    expect_success(child);
    puts(gnu_get_libc_version());
  }
  return 0;
}
