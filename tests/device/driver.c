/* libcuda.so.1: contexts, kernels, copies and stream capture. */
#include "device.h"
#include <cupti_driver_cbid.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pid_t owner;
static struct CUctx_st contexts[SIM_DEVICES];
static __thread CUcontext stack[8];
static __thread int depth;
static struct CUgraph_st {
  struct operation nodes[1024];
  int count;
} graph;
static CUstream captured;

CUcontext sim_current(void) { return stack[depth]; }

bool sim_is_forked(void) { return owner && owner != getpid(); }

#define STARTED \
  if (owner != getpid()) return CUDA_ERROR_NOT_INITIALIZED; \
  LOCKED; \
  MAY_FAIL

#define IN_CONTEXT \
  STARTED; \
  CUcontext context = sim_current(); \
  if (!context) return CUDA_ERROR_INVALID_CONTEXT; \
  if (!context->is_alive) return CUDA_ERROR_CONTEXT_IS_DESTROYED

/* Subscribers are called without the lock, as they may wait for other threads. */
#define TRACED(name, call) \
  CUresult result = CUDA_SUCCESS; \
  if (sim_hooks.driver_call) sim_hooks.driver_call(CUPTI_DRIVER_TRACE_CBID_##name, #name, false, &result); \
  result = call; \
  if (sim_hooks.driver_call) sim_hooks.driver_call(CUPTI_DRIVER_TRACE_CBID_##name, #name, true, &result); \
  return result

CUresult cuInit(unsigned flags) {
  REQUIRE(flags == 0);
  MAY_FAIL;
  if (owner) return sim_is_forked() ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
  if (!sim_device_count()) return CUDA_ERROR_NO_DEVICE;
  owner = getpid();
  const char *tool = getenv("CUDA_INJECTION64_PATH");
  if (tool) REQUIRE(((int (*)(void))dlsym(dlopen(tool, RTLD_NOW), "InitializeInjection"))());
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  *version = 12090;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  STARTED;
  for (*count = 0; sim_physical(*count) >= 0;) ++*count;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int room, CUdevice device) {
  STARTED;
  snprintf(name, room, "Simulated GPU %d", device);
  return CUDA_SUCCESS;
}

/* The header gives the plain name to a later version. */
#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
  STARTED;
  *uuid = (CUuuid){.bytes = {0x5a, [15] = sim_physical(device)}};
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
  STARTED;
  *flags = 0, *active = contexts[device].is_alive;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  STARTED;
  if (device < 0 || device >= sim_device_count()) return CUDA_ERROR_INVALID_DEVICE;
  *context = &contexts[device];
  (*context)->device = device;
  (*context)->is_alive = true;
  return CUDA_SUCCESS;
}

static void run_queue(CUcontext context) {
  for (int index = 0; index < context->queued; index++)
    if (sim_hooks.ran && context->queue[index].kind == KERNEL) sim_hooks.ran(context, &context->queue[index]);
  context->queued = 0;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  if (sim_hooks.context_ends) sim_hooks.context_ends(&contexts[device]);
  STARTED;
  run_queue(&contexts[device]);
  contexts[device].is_alive = false;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  STARTED;
  *context = sim_current();
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  STARTED;
  stack[depth] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  STARTED;
  REQUIRE(context && context->is_alive && depth < 7);
  stack[++depth] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  STARTED;
  REQUIRE(depth > 0);
  *context = stack[depth--];
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  IN_CONTEXT;
  *device = context->device;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
  if (sim_hooks.wait && sim_current()) sim_hooks.wait(sim_current());
  IN_CONTEXT;
  /* A real driver invalidates the capture, and the program fails. */
  REQUIRE(!captured);
  run_queue(context);
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  IN_CONTEXT;
  *module = (CUmodule)image;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  IN_CONTEXT;
  if (!strstr((const char *)module, name)) return CUDA_ERROR_NOT_FOUND;
  *function = (CUfunction)strdup(name);
  return CUDA_SUCCESS;
}

static CUresult submit(struct operation operation, CUstream stream) {
  IN_CONTEXT;
  if (captured && stream == captured) {
    graph.nodes[graph.count++] = operation;
    return CUDA_SUCCESS;
  }
  if (sim_hooks.submitted) sim_hooks.submitted(context, stream, &operation);
  context->queue[context->queued++] = operation;
  if (context->queued == SIM_QUEUE || (sim_hooks.serialises && sim_hooks.serialises(context))) run_queue(context);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned block_x, unsigned block_y,
                        unsigned block_z, unsigned shared, CUstream stream, void **arguments, void **extra) {
  REQUIRE(function && x * y * z > 0 && block_x * block_y * block_z <= 1024 && !(arguments && extra) && shared < 1 << 16);
  struct operation kernel = {.blocks = x * y * z, .name = (char *)function};
  TRACED(cuLaunchKernel, submit(kernel, stream));
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  REQUIRE(to && from);
  struct operation copy = {COPY, .bytes = bytes};
  TRACED(cuMemcpyHtoDAsync_v2, submit(copy, stream));
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t bytes, CUstream stream) {
  REQUIRE(to && from && !to_context == !from_context);
  struct operation copy = {PEER_COPY, .bytes = bytes};
  TRACED(cuMemcpyPeerAsync, submit(copy, stream));
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  REQUIRE(to && !value);
  struct operation fill = {FILL, .bytes = bytes};
  TRACED(cuMemsetD8Async, submit(fill, stream));
}

CUresult cuStreamQuery(CUstream stream) { TRACED(cuStreamQuery, ((void)stream, CUDA_SUCCESS)); }
CUresult cuProfilerStart(void) { TRACED(cuProfilerStart, CUDA_SUCCESS); }
CUresult cuProfilerStop(void) { TRACED(cuProfilerStop, CUDA_SUCCESS); }

static CUresult begin_capture(CUstream stream) {
  IN_CONTEXT;
  if (!stream) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  captured = stream;
  graph.count = 0;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  (void)mode;
  TRACED(cuStreamBeginCapture_v2, begin_capture(stream));
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *made) {
  REQUIRE(stream == captured);
  *made = &graph;
  TRACED(cuStreamEndCapture, (captured = NULL, CUDA_SUCCESS));
}

/* Stream 1 is a blocking one. The default stream knows nothing of a capture on any other. */
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  IN_CONTEXT;
  if (!stream && captured == (CUstream)1) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  *status = stream && stream == captured ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

static CUresult launch_graph(const struct CUgraph_st *launched, CUstream stream) {
  CUresult result = CUDA_SUCCESS;
  for (int index = 0; index < launched->count && !result; index++) result = submit(launched->nodes[index], stream);
  return result;
}

CUresult cuGraphLaunch(CUgraphExec launched, CUstream stream) {
  TRACED(cuGraphLaunch, launch_graph((CUgraph)launched, stream));
}
