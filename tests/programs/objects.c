/* Named objects, locks and heaps. */
#include "all_of_nvtx.h"

static nvtxDomainHandle_t in;
static nvtxSyncUser_t lock;

#define NAME(function, object) (function##A(object, #function "A"), function##W(object, L"" #function "W"))

static void names(void) {
  void *object = (void *)0x7f0000000040;
  NAME(nvtxNameCuDevice, 1), NAME(nvtxNameCuContext, object), NAME(nvtxNameCuStream, object), NAME(nvtxNameCuEvent, object);
  NAME(nvtxNameCudaDevice, 1), NAME(nvtxNameCudaStream, object), NAME(nvtxNameCudaEvent, object);
  NAME(nvtxNameClDevice, object), NAME(nvtxNameClContext, object), NAME(nvtxNameClCommandQueue, object), NAME(nvtxNameClMemObject, object);
  NAME(nvtxNameClSampler, object), NAME(nvtxNameClProgram, object), NAME(nvtxNameClEvent, object);
}

static void *give_up(void *unused) {
  nvtxDomainSyncUserAcquireStart(lock);
  usleep(20000);
  nvtxDomainSyncUserAcquireFailed(lock);
  return unused;
}

static void locks(void) {
  lock = nvtxDomainSyncUserCreate(in, &(nvtxSyncUserAttributes_t){NVTX_VERSION, sizeof(nvtxSyncUserAttributes_t), NVTX_MESSAGE_TYPE_ASCII, {"queue lock"}});
  nvtxDomainSyncUserAcquireStart(lock);
  nvtxDomainSyncUserAcquireSuccess(lock);
  run_threads(1, give_up);
  nvtxDomainSyncUserReleasing(lock);
  nvtxDomainSyncUserDestroy(lock);
}

#define HEADER(type) (type) {NVTX_EXT_COMPATID_MEM, sizeof(type),

static void heaps(void) {
  static char pool[4096];
  nvtxMemVirtualRangeDesc_t whole = {sizeof pool, pool}, parts[] = {{100, pool}, {200, pool + 1000}, {400, pool + 2000}}, grown = {150, pool};
  nvtxMemHeapHandle_t heap = nvtxMemHeapRegister(in, &HEADER(nvtxMemHeapDesc_t) .usage = NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR,
      .type = NVTX_MEM_TYPE_VIRTUAL_ADDRESS, sizeof whole, &whole, .messageType = NVTX_MESSAGE_TYPE_ASCII, {"pool"}});
  nvtxMemRegionHandle_t handles[3];
  nvtxMemRegionsRegister(in, &HEADER(nvtxMemRegionsRegisterBatch_t) NVTX_MEM_TYPE_VIRTUAL_ADDRESS, heap, 3, sizeof *parts, parts, handles});
  nvtxMemRegionNameDesc_t name = {NVTX_MEM_REGION_REF_TYPE_POINTER, NVTX_MESSAGE_TYPE_ASCII, {pool}, {"weights"}};
  nvtxMemRegionsName(in, &HEADER(nvtxMemRegionsNameBatch_t) 0, 1, sizeof name, &name});
  nvtxMemRegionsResize(in, &HEADER(nvtxMemRegionsResizeBatch_t) NVTX_MEM_TYPE_VIRTUAL_ADDRESS, 1, sizeof grown, &grown});
  nvtxMemRegionRef_t second = {.handle = handles[1]};
  nvtxMemRegionsUnregister(in, &HEADER(nvtxMemRegionsUnregisterBatch_t) NVTX_MEM_REGION_REF_TYPE_HANDLE, 1, sizeof second, &second});
  nvtxMemHeapReset(in, heap);
  nvtxMemRegionsRegister(in, &HEADER(nvtxMemRegionsRegisterBatch_t) NVTX_MEM_TYPE_VIRTUAL_ADDRESS, heap, 1, sizeof *parts, &parts[1]});
  nvtxMemHeapUnregister(in, heap);
}

static void permissions(void) {
  nvtxMemPermissionsHandle_t made = nvtxMemPermissionsCreate(in, 0);
  nvtxMemPermissionsAssign(in, NULL);
  nvtxMemPermissionsBind(in, made, 0, 0);
  nvtxMemPermissionsUnbind(in, 0);
  nvtxMemPermissionsReset(in, made);
  nvtxMemPermissionsDestroy(in, made);
  nvtxMemCudaSetPeerAccess(in, nvtxMemCudaGetDeviceWidePermissions(in, 0), 1, 0);
  nvtxMemCudaGetProcessWidePermissions(in);
  nvtxMemCudaMarkInitialized(in, NULL, 0, NULL);
}

int main(void) {
  in = nvtxDomainCreateA("app");
  names();
  locks();
  heaps();
  permissions();
  return 0;
}
