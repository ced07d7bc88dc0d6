/* The puppet's commands for a GPU. It calls the driver as any program would. */
#include <cuda.h>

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

static int obey_cuda(char *command) {
  if (!strcmp(command, "device")) use_device(number());
  ON("launch") launch();
  ON("synchronize") CHECK(!cuCtxSynchronize());
  ON("reset") CHECK(!cuDevicePrimaryCtxReset(number()));
  ON("begin-capture") CHECK(!cuStreamBeginCapture(stream(), CU_STREAM_CAPTURE_MODE_GLOBAL));
  ON("end-capture") CHECK(!cuStreamEndCapture(stream(), &graph));
  ON("launch-graph") CHECK(!cuGraphLaunch((CUgraphExec)graph, stream()));
  else return 0;
  return 1;
}
