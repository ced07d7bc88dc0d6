/* Eight threads race to make the first call. Then each plugin named is loaded twice.
 * Last, the tool itself is closed more often than it was opened here. */
#include "common.h"
#include <dlfcn.h>

static pthread_barrier_t together;

static void *race(void *unused) {
  pthread_barrier_wait(&together);
  ranges("raced", 100);
  return unused;
}

int main(int count, char **plugins) {
  pthread_barrier_init(&together, NULL, 8);
  run_threads(8, race);
  nvtxDomainHandle_t domain = nvtxDomainCreateA("shared");
  nvtxStringHandle_t name = nvtxDomainRegisterStringA(domain, "across modules");
  for (int index = 2; index < 2 * count; index++) {
    void *plugin = dlopen(plugins[index / 2], RTLD_NOW);
    CHECK(plugin);
    int (*push)(nvtxDomainHandle_t, nvtxStringHandle_t) = dlsym(plugin, "push_in_plugin");
    CHECK(push(domain, name) == 0);
    dlclose(plugin);
    CHECK(nvtxDomainRangePop(domain) == 0);
  }
  void *tool = dlopen(getenv("NVTX_INJECTION64_PATH"), RTLD_NOW);
  for (int times = 0; times < 100; times++) dlclose(tool);
  run_threads(8, race);
  return 0;
}
