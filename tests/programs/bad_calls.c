/* Breaks each of NVTX's rules three times, so that a repeat is seen to be counted too. */
#include "common.h"
#include <sys/mman.h>

/* A copy of the first `size` bytes that ends where readable memory does. */
static const void *at_page_end(const void *bytes, size_t size) {
  char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(!mprotect(pages + 4096, 4096, PROT_NONE));
  return memcpy(pages + 4096 - size, bytes, size);
}

int main(void) {
  static char long_name[70001];
  memset(long_name, 'x', 70000);
  const char *last_bytes = at_page_end("at the end of a page", 21);
  for (int again = 0; again < 3; again++) {
    CHECK(nvtxRangePop() == -1);
    nvtxRangeEnd(0);
    nvtxRangeId_t id = nvtxRangeStartA("ended twice");
    nvtxRangeEnd(id);
    nvtxRangeEnd(id);

    CHECK(nvtxRangePushA(NULL) == 0 && nvtxRangePushEx(NULL) == 1);
    CHECK(nvtxRangePop() == 1 && nvtxRangePop() == 0);
    nvtxMarkW(NULL);
    nvtxEventAttributes_t attributes = named(NULL);
    nvtxMarkEx(&attributes);
    nvtxNameCategoryA(1, NULL);
    nvtxDomainResourceDestroy(nvtxDomainResourceCreate(NULL, NULL));

    attributes = named("in no domain");
    CHECK(nvtxDomainRangePushEx((nvtxDomainHandle_t)0x1234, &attributes) == 0);
    CHECK(nvtxDomainRangePop((nvtxDomainHandle_t)-1) == 0);
    attributes = registered((nvtxStringHandle_t)0xdead0000beef);
    nvtxMarkEx(&attributes);
    nvtxDomainResourceDestroy((nvtxResourceHandle_t)999);

    attributes = named("never read");
    attributes.category = 5;
    for (attributes.size = 4; attributes.size < 48; attributes.size += 4) {
      nvtxMarkEx(at_page_end(&attributes, attributes.size));
    }
    attributes = named("odd types");
    attributes.colorType = 9;
    attributes.payloadType = 99;
    nvtxMarkEx(&attributes);

    nvtxMarkA(long_name);
    nvtxMarkA("not \xff UTF-8");
    nvtxMarkW(L"not \xd800 a character");
    nvtxMarkA(last_bytes);
  }
  nvtxRangePushA("never popped");
  return 0;
}
