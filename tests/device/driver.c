/* libcuda.so.1: devices and contexts. */
#include "driver_parts.h"
#include <dlfcn.h>

pid_t sim_owner;
static struct CUctx_st contexts[SIM_DEVICES];
static __thread CUcontext stack[8];
static __thread int depth;

CUcontext sim_current(void) { return stack[depth]; }

CUcontext sim_context(int device) { return &contexts[device]; }

bool sim_is_forked(void) { return sim_owner && sim_owner != getpid(); }

void sim_call(struct call *call, bool is_exit) {
  call->is_exit = is_exit;
  if (sim_hooks.called && !sim_is_forked()) sim_hooks.called(call);
}

CUresult cuInit(unsigned flags) {
  REQUIRE(flags == 0);
  MAY_FAIL;
  if (sim_owner) return sim_is_forked() ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
  if (!sim_device_count()) return CUDA_ERROR_NO_DEVICE;
  sim_owner = getpid();
  const char *tool = getenv("CUDA_INJECTION64_PATH");
  if (tool) REQUIRE(((int (*)(void))dlsym(dlopen(tool, RTLD_NOW), "InitializeInjection"))());
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  *version = sim_setting("SIM_DRIVER", 13050);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  STARTED;
  for (*count = 0; sim_physical(*count) >= 0;) ++*count;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int room, CUdevice device) {
  STARTED;
  snprintf(name, room, "Simulated GPU %d", sim_physical(device));
  return CUDA_SUCCESS;
}

/* Those of an A100. */
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  STARTED;
  REQUIRE(sim_physical(device) >= 0);
  static const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
      [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = 2048,
      [CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR] = 32,
      [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR] = 65536,
      [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] = 167936,
      [CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK] = 1024,
  };
  *value = attribute == CU_DEVICE_ATTRIBUTE_MPS_ENABLED ? sim_setting("SIM_MPS", 0) : values[attribute];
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

static CUresult reset(CUcontext context) {
  if (sim_hooks.context_ends) sim_hooks.context_ends(context);
  sim_finish(context);
  STARTED;
  context->is_alive = false, context->streams = 0;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  TRACED(cuDevicePrimaryCtxReset_v2, reset(&contexts[device]), .arguments = &device);
}

CUresult cuCtxDestroy(CUcontext context) { TRACED(cuCtxDestroy_v2, reset(context), .arguments = &context); }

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

CUresult cuProfilerStart(void) { TRACED(cuProfilerStart, CUDA_SUCCESS); }
CUresult cuProfilerStop(void) { TRACED(cuProfilerStop, CUDA_SUCCESS); }
