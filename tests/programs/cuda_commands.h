/* The puppet's commands for a GPU. It calls the driver as any program would. */
#include "../device/device.h"
#include <nvtx3/nvToolsExtCuda.h>

CUresult cuProfilerStart(void), cuProfilerStop(void);

static CUgraph graph;

static CUstream stream(void) { return (CUstream)number(); }

static void use_device(int device) {
  CUcontext context;
  CHECK(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, device) && !cuCtxSetCurrent(context));
}

/* BLOCKS [STREAM [NAME]] */
static void launch(void) {
  unsigned blocks = number();
  CUstream on = stream();
  const char *name = rest ? rest : "kernel";
  CUmodule module;
  CUfunction kernel;
  CHECK(!cuModuleLoadData(&module, name) && !cuModuleGetFunction(&kernel, module, name));
  CHECK(!cuLaunchKernel(kernel, blocks, 1, 1, 128, 1, 1, 0, on, NULL, NULL));
}

/* Ranges of ten kernels each, inside ranges of a thousand. */
static void launch_many(long kernels) {
  for (long index = 0; index < kernels; index++) {
    if (index % 1000 == 0) nvtxRangePushA("step");
    if (index % 10 == 0) nvtxRangePushA("layer");
    CHECK(!cuLaunchKernel((CUfunction) "kernel", 1, 1, 1, 128, 1, 1, 0, (CUstream)(index % 2), NULL, NULL));
    if (index % 10 == 9) nvtxRangePop();
    if (index % 1000 == 999) nvtxRangePop();
  }
}

static int obey_cuda(char *command) {
  if (!strcmp(command, "device")) use_device(number());
  ON("launch") launch();
  ON("launch-many") launch_many(number());
  ON("copy") CHECK(!cuMemcpyHtoDAsync(1, line, number(), NULL));
  ON("peer-copy") CHECK(!cuMemcpyPeerAsync(1, NULL, 1, NULL, number(), NULL));
  ON("fill") CHECK(!cuMemsetD8Async(1, 0, number(), NULL));
  ON("query") CHECK(!cuStreamQuery(NULL));
  ON("name-device") nvtxNameCuDeviceA(0, rest);
  ON("name-stream") nvtxNameCuStreamA((CUstream)1, rest);
  ON("profiler") CHECK(!(number() ? cuProfilerStart : cuProfilerStop)());
  ON("heat") sim_is_hot[number()] ^= 1;
  ON("synchronize") CHECK(!cuCtxSynchronize());
  ON("reset") CHECK(!cuDevicePrimaryCtxReset(number()));
  ON("begin-capture") CHECK(!cuStreamBeginCapture(stream(), CU_STREAM_CAPTURE_MODE_GLOBAL));
  ON("end-capture") CHECK(!cuStreamEndCapture(stream(), &graph));
  ON("launch-graph") CHECK(!cuGraphLaunch((CUgraphExec)graph, stream()));
  else return 0;
  return 1;
}
