/* A shared object with its own copy of NVTX. */
#include "common.h"

__attribute__((constructor)) static void loaded(void) { nvtxMarkA("loaded"); }

__attribute__((destructor)) static void unloaded(void) { nvtxMarkA("unloaded"); }

int push_in_plugin(nvtxDomainHandle_t domain, nvtxStringHandle_t name) {
  nvtxEventAttributes_t attributes = registered(name);
  CHECK(nvtxDomainCreateA("shared") == domain);
  return nvtxDomainRangePushEx(domain, &attributes);
}
