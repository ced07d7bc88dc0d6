/* Every public C header of NVTX, and short ways to fill their structs. */
#define CL_TARGET_OPENCL_VERSION 300
#include "common.h"
#include <nvtx3/nvToolsExtCounters.h>
#include <nvtx3/nvToolsExtCuda.h>
#include <nvtx3/nvToolsExtCudaRt.h>
#include <nvtx3/nvToolsExtMem.h>
#include <nvtx3/nvToolsExtMemCudaRt.h>
#include <nvtx3/nvToolsExtOpenCL.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <nvtx3/nvToolsExtSemanticsCounters.h>
#include <nvtx3/nvToolsExtSemanticsScope.h>
#include <nvtx3/nvToolsExtSemanticsTime.h>
#include <nvtx3/nvToolsExtSync.h>
#include <stddef.h>

#define TYPE(name) NVTX_PAYLOAD_ENTRY_TYPE_##name
#define FLAG(name) NVTX_PAYLOAD_ENTRY_FLAG_##name
#define FIELD(name) NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_##name
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define DATA(schema, value) (&(nvtxPayloadData_t){schema, sizeof(value), &(value)})

/* KIND is STATIC, DYNAMIC and so on. The entries follow as initialisers. */
#define SCHEMA(domain, KIND, flags, size, ...)                                                        \
  schema_of(domain, NVTX_PAYLOAD_SCHEMA_TYPE_##KIND, flags, size, (nvtxPayloadSchemaEntry_t[]){__VA_ARGS__}, \
            COUNT(((nvtxPayloadSchemaEntry_t[]){__VA_ARGS__})))

static inline uint64_t schema_of(nvtxDomainHandle_t domain, uint64_t kind, uint64_t flags, size_t size,
                                 const nvtxPayloadSchemaEntry_t *entries, size_t count) {
  nvtxPayloadSchemaAttr_t schema = {
      .fieldMask = FIELD(TYPE) | FIELD(FLAGS) | FIELD(ENTRIES) | FIELD(NUM_ENTRIES) | FIELD(STATIC_SIZE),
      .type = kind, .flags = flags, .entries = entries, .numEntries = count, .payloadStaticSize = size};
  return nvtxPayloadSchemaRegister(domain, &schema);
}

static inline nvtxEventAttributes_t carrying(const char *name, const nvtxPayloadData_t *payloads, int count) {
  nvtxEventAttributes_t attributes = named(name);
  attributes.payloadType = NVTX_PAYLOAD_TYPE_EXT;
  attributes.reserved0 = count;
  attributes.payload.ullValue = (uintptr_t)payloads;
  return attributes;
}

static inline void mark_with(nvtxDomainHandle_t domain, const char *name, const nvtxPayloadData_t *payloads, int count) {
  nvtxEventAttributes_t attributes = carrying(name, payloads, count);
  nvtxDomainMarkEx(domain, &attributes);
}
