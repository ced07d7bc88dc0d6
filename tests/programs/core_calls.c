/* Calls every function of the CORE and CORE2 modules, and checks what each returns. */
#include "common.h"

static nvtxDomainHandle_t domain;
static nvtxRangeId_t handed_over;
static uint32_t main_thread;

static void *worker(void *index) {
  if (index) {
    nvtxMarkA("before the OS name");
    pthread_setname_np(pthread_self(), "os name");
    return NULL;
  }
  nvtxNameOsThreadW(thread_id(), L"wörker");
  nvtxNameOsThreadA(main_thread, "named by worker");
  CHECK(nvtxRangePushA("on worker") == 0);
  CHECK(nvtxRangePop() == 0);
  nvtxDomainRangeEnd(domain, handed_over);
  return NULL;
}

#define PAYLOAD(type, member, value)                    \
  attributes = named(#type);                            \
  attributes.payload.ullValue = 0xdeadbeefdeadbeefull;  \
  attributes.payloadType = NVTX_PAYLOAD_TYPE_##type;    \
  attributes.payload.member = value;                    \
  for (int again = 0; again < 3; again++) nvtxMarkEx(&attributes)

int main(void) {
#ifndef USE_V2_LIBRARY
  nvtxInitialize(NULL);
#endif
  main_thread = thread_id();
  domain = nvtxDomainCreateA("dömain");
  CHECK(domain && nvtxDomainCreateW(L"dömain") == domain && nvtxDomainCreateA("other") != domain);
  nvtxStringHandle_t text = nvtxDomainRegisterStringA(domain, "registered");
  CHECK(text && nvtxDomainRegisterStringW(domain, L"registered") == text);
  nvtxNameCategoryA(1, "narrow");
  nvtxDomainNameCategoryA(domain, 1, "narrow in domain");
  nvtxDomainNameCategoryW(domain, 2, L"wide in domain");

  nvtxEventAttributes_t attributes = named("ex");
  attributes.category = 1;
  attributes.colorType = NVTX_COLOR_ARGB;
  attributes.color = 0xff336699;
  CHECK(nvtxRangePushA("outer") == 0);
  CHECK(nvtxRangePushW(L"wide 🚀") == 1);
  CHECK(nvtxRangePushEx(&attributes) == 2);
  attributes = registered(text);
  attributes.category = 1;
  CHECK(nvtxDomainRangePushEx(domain, &attributes) == 0);
  CHECK(nvtxRangePop() == 2);
  CHECK(nvtxDomainRangePop(NULL) == 1);
  CHECK(nvtxDomainRangePop(domain) == 0);

  nvtxMarkA("mark");
  nvtxMarkW(L"wide mark");
  attributes = named(NULL);
  attributes.messageType = NVTX_MESSAGE_TYPE_UNICODE;
  attributes.message.unicode = L"domain mark";
  attributes.category = 2;
  nvtxDomainMarkEx(domain, &attributes);
  attributes = named("named later");
  attributes.category = 2;
  nvtxMarkEx(&attributes);
  nvtxNameCategoryW(2, L"wide");
  PAYLOAD(UNSIGNED_INT64, ullValue, UINT64_MAX);
  PAYLOAD(INT64, llValue, INT64_MIN);
  PAYLOAD(DOUBLE, dValue, 0.1);
  PAYLOAD(UNSIGNED_INT32, uiValue, UINT32_MAX);
  PAYLOAD(INT32, iValue, -7);
  PAYLOAD(FLOAT, fValue, 1.5f);

  attributes = named("start ex");
  nvtxRangeId_t ids[] = {nvtxRangeStartA("start"), nvtxRangeStartW(L"wide start"), nvtxRangeStartEx(&attributes)};
  CHECK(ids[0] && ids[1] && ids[2] && ids[0] != ids[1] && ids[1] != ids[2]);
  for (int index = 0; index < 3; index++) nvtxRangeEnd(ids[index]);
  attributes = named("handed over");
  handed_over = nvtxDomainRangeStartEx(domain, &attributes);
  run_threads(2, worker);

  nvtxResourceAttributes_t resource;
  memset(&resource, 0, sizeof resource);
  resource.version = NVTX_VERSION;
  resource.size = NVTX_RESOURCE_ATTRIB_STRUCT_SIZE;
  resource.identifierType = NVTX_RESOURCE_TYPE_GENERIC_HANDLE;
  resource.identifier.ullValue = 77;
  resource.messageType = NVTX_MESSAGE_TYPE_ASCII;
  resource.message.ascii = "resource";
  nvtxResourceHandle_t handle = nvtxDomainResourceCreate(domain, &resource);
  CHECK(handle);
  nvtxDomainResourceDestroy(handle);

  CHECK(nvtxRangePop() == 0);
  nvtxDomainDestroy(domain);
  nvtxDomainDestroy(NULL);
  return 0;
}
