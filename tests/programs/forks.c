/* usage: forks COUNT fork|_Fork exit|_exit
 * Forks while two threads emit and register new names. Prints how many ranges those made. */
#include "common.h"
#include <stdatomic.h>

#if !__GLIBC_PREREQ(2, 34)
#define _Fork() syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)
#endif

static atomic_int stop;
static atomic_long made;

static void *churn(void *unused) {
  while (!stop) {
    char name[32];
    sprintf(name, "name %ld", made++ % 20000);
    nvtxDomainRegisterStringA(nvtxDomainCreateA("churn"), name);
    ranges("churn", 1);
    if (made % 64 == 0) usleep(50);
  }
  return unused;
}

static void in_child(nvtxDomainHandle_t domain, nvtxStringHandle_t inherited) {
  nvtxEventAttributes_t old = registered(inherited);
  nvtxEventAttributes_t new = registered(nvtxDomainRegisterStringA(domain, "registered in child"));
  old.category = 3;
  CHECK(nvtxDomainRangePushEx(domain, &old) == 0);
  nvtxDomainMarkEx(domain, &new);
  CHECK(nvtxDomainRangePop(domain) == 0);
  ranges("in both", 10);
  /* This is the parent's range, which the child's stack still has. */
  CHECK(nvtxRangePop() == 0);
}

int main(int count, char **arguments) {
  CHECK(count == 4);
  nvtxDomainHandle_t domain = nvtxDomainCreateA("before the fork");
  nvtxStringHandle_t inherited = nvtxDomainRegisterStringA(domain, "inherited");
  nvtxDomainNameCategoryA(domain, 3, "inherited category");
  pthread_t threads[2];
  for (int index = 0; index < 2; index++) pthread_create(&threads[index], NULL, churn, NULL);
  nvtxRangePushA("forking");
  for (int index = atoi(arguments[1]); index > 0; index--) {
    ranges("in both", 3);
    pid_t child = strcmp(arguments[2], "fork") ? _Fork() : fork();
    if (!child) {
      in_child(domain, inherited);
      (strcmp(arguments[3], "exit") ? _exit : exit)(0);
    }
    expect_success(child);
  }
  nvtxRangePop();
  stop = 1;
  for (int index = 0; index < 2; index++) pthread_join(threads[index], NULL);
  printf("%ld\n", made);
  return 0;
}
