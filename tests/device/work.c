/* libcuda.so.1: kernels, memory and copies. Device memory is the host's, and only its first number
 * is ever computed. */
#include "driver_parts.h"
#include <cupti_activity.h>

struct CUfunc_st {
  char name[512];
  /* The puppet's kernels. */
  bool spins, adds;
  bool is_loaded;
};

static struct block {
  void *start;
  size_t bytes;
  unsigned kind;
  bool is_on_device;
} blocks[64];

static struct block *block_at(const void *start) {
  for (int index = 0; index < 64; index++)
    if (blocks[index].start == start) return &blocks[index];
  return NULL;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  IN_CONTEXT;
  *module = (CUmodule)strdup(image);
  return CUDA_SUCCESS;
}

/* The next function takes the address of the one that was unloaded. */
static CUfunction last, vacant;

CUresult cuModuleUnload(CUmodule module) {
  free(module);
  vacant = last;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  IN_CONTEXT;
  const char *code = (const char *)module;
  if (!strstr(code, name)) return CUDA_ERROR_NOT_FOUND;
  *function = last = vacant ? vacant : malloc(sizeof *last);
  *last = (struct CUfunc_st){.spins = strstr(code, "%globaltimer"), .adds = strstr(code, "fma.rn")};
  snprintf(last->name, sizeof last->name, "%s", name);
  vacant = NULL;
  return CUDA_SUCCESS;
}

static CUresult add_one(float *data, CUstream stream) {
  struct block *block = block_at(data);
  *data += 1 + (sim_is_broken("replay") && sim_hooks.serialises && sim_hooks.serialises(sim_current()));
  if (block->kind != CUPTI_ACTIVITY_MEMORY_KIND_MANAGED || block->is_on_device) return CUDA_SUCCESS;
  block->is_on_device = true;
  return sim_submit((struct operation){MIGRATION, .bytes = block->bytes}, stream);
}

/* With CUDA_MODULE_LOADING=LAZY, a function is loaded inside its first launch, which takes 2 ms. */
static CUresult launch(CUfunction function, struct operation kernel, CUstream stream) {
  const char *loading = getenv("CUDA_MODULE_LOADING");
  if (!function->is_loaded && loading && !strcmp(loading, "LAZY")) {
    struct operation delay = {DELAY, .variety = CUPTI_ACTIVITY_OVERHEAD_LAZY_FUNCTION_LOADING, .start = sim_now()};
    usleep(2000);
    function->is_loaded = true;
    sim_note(delay, -1);
  }
  return sim_submit(kernel, stream);
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned block_x, unsigned block_y,
                        unsigned block_z, unsigned shared, CUstream stream, void **arguments, void **extra) {
  struct operation kernel = {KERNEL, x * y * z, block_x * block_y * block_z, shared, function->name};
  REQUIRE(kernel.blocks > 0 && kernel.threads <= 1024 && !(arguments && extra) && shared < 1 << 16);
  if (function->spins) kernel.duration_ns = *(int64_t *)arguments[0];
  if (function->adds) add_one(*(float **)arguments[0], stream);
  TRACED(cuLaunchKernel, launch(function, kernel, stream), .symbol = function->name);
}

static CUresult allocate(void *address, size_t bytes, unsigned kind) {
  struct block *block = block_at(NULL);
  *block = (struct block){calloc(1, bytes), bytes, kind};
  memcpy(address, &block->start, sizeof block->start);
  return sim_note((struct operation){ALLOCATION, .bytes = bytes, .variety = kind}, -1);
}

static CUresult release(struct block *block) {
  free(block->start);
  block->start = NULL;
  return sim_note((struct operation){RELEASE, .bytes = block->bytes, .variety = block->kind}, -1);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  TRACED(cuMemAlloc_v2, allocate(address, bytes, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE));
}

CUresult cuMemAllocHost(void **address, size_t bytes) {
  TRACED(cuMemAllocHost_v2, allocate(address, bytes, CUPTI_ACTIVITY_MEMORY_KIND_PINNED));
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags) {
  REQUIRE(flags == CU_MEM_ATTACH_GLOBAL);
  TRACED(cuMemAllocManaged, allocate(address, bytes, CUPTI_ACTIVITY_MEMORY_KIND_MANAGED));
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *all_bytes) {
  *free_bytes = *all_bytes = 40ULL << 30;
  for (int index = 0; index < 64; index++) *free_bytes -= blocks[index].start ? blocks[index].bytes : 0;
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) { TRACED(cuMemFree_v2, release(block_at((void *)address))); }

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  REQUIRE(to && from);
  struct operation copy = {COPY, .bytes = bytes, .variety = block_at(from) ? block_at(from)->kind : CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE};
  TRACED(cuMemcpyHtoDAsync_v2, sim_submit(copy, stream));
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
  memcpy(to, (void *)from, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t bytes, CUstream stream) {
  REQUIRE(to && from && !to_context == !from_context);
  struct operation copy = {PEER_COPY, .bytes = bytes};
  TRACED(cuMemcpyPeerAsync, sim_submit(copy, stream));
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  REQUIRE(to && !value);
  struct operation fill = {FILL, .bytes = bytes};
  TRACED(cuMemsetD8Async, sim_submit(fill, stream));
}
