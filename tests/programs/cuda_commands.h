/* The puppet's commands for a GPU. It calls the driver as any program would, and runs on a real one too. */
#include "kernels.h"
#include <cuda.h>
#include <nvtx3/nvToolsExtCuda.h>

enum { DEVICES = 4, STREAMS = 4, THREADS_IN_BLOCK = 128 };

CUresult cuProfilerStart(void), cuProfilerStop(void);

static __thread int device;
static CUstream streams[DEVICES][STREAMS];
static CUgraphExec graph;
static CUmodule module;
static CUevent event_in_stream;
/* The simulated device never looks at an address that was not allocated. */
static CUdeviceptr buffer = 1;
static void *pinned;

static CUstream stream(void) { return streams[device][number()]; }

/* Stream 0 is the default one, 1 waits for that, and the others do not. */
static void use_device(int index) {
  CUcontext context;
  CHECK(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, device = index) && !cuCtxSetCurrent(context));
  for (int own = 1; own < STREAMS; own++)
    CHECK(streams[device][own] || !cuStreamCreate(&streams[device][own], own == 1 ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING));
}

static struct loaded {
  char code[2000];
  int device;
  CUfunction function;
} loaded[64];
static unsigned kernels_loaded;

static CUfunction kernel(const char *pattern, const char *name) {
  struct loaded wanted = {.device = device};
  snprintf(wanted.code, sizeof wanted.code, pattern, name);
  for (struct loaded *one = loaded; one < loaded + 64; one++)
    if (one->device == device && !strcmp(one->code, wanted.code)) return one->function;
  CHECK(!cuModuleLoadData(&module, wanted.code) && !cuModuleGetFunction(&wanted.function, module, name));
  return (loaded[kernels_loaded++ % 64] = wanted).function;
}

static void run(CUfunction function, unsigned blocks, CUstream on, void **arguments) {
  CHECK(!cuLaunchKernel(function, blocks, 1, 1, THREADS_IN_BLOCK, 1, 1, 0, on, arguments, NULL));
}

/* SIZE [STREAM [NAME]]. The size is in blocks, or for a kernel that spins, in microseconds. */
static void launch(const char *pattern, const char *usual_name) {
  unsigned long long size = number(), ns = 1000 * size;
  float one = 1;
  CUstream on = stream();
  void *arguments[] = {pattern == SPIN ? (void *)&ns : &buffer, &one};
  run(kernel(pattern, rest ? rest : usual_name), pattern == SPIN ? 1 : size, on, pattern == EMPTY ? NULL : arguments);
}

/* Ranges of ten kernels each, inside ranges of a thousand. */
static void launch_many(long kernels) {
  CUfunction function = kernel(EMPTY, "kernel");
  for (long index = 0; index < kernels; index++) {
    if (index % 1000 == 0) nvtxRangePushA("step");
    if (index % 10 == 0) nvtxRangePushA("layer");
    run(function, 1, streams[device][index % 2], NULL);
    if (index % 10 == 9) nvtxRangePop();
    if (index % 1000 == 999) nvtxRangePop();
  }
}

static void copy_from(void *host) {
  size_t bytes = number();
  void *pageable = malloc(bytes);
  CHECK(!cuMemcpyHtoDAsync(buffer, host ? host : pageable, bytes, NULL));
  free(pageable);
}

static void allocate_managed(size_t bytes) {
  CHECK(!cuMemAllocManaged(&buffer, bytes, CU_MEM_ATTACH_GLOBAL));
  memset((void *)buffer, 0, bytes);
}

static void print_first_number(void) {
  float first;
  CHECK(!cuCtxSynchronize() && !cuMemcpyDtoH(&first, buffer, sizeof first));
  printf("%g\n", first);
}

static void print_free_bytes(void) {
  size_t free_bytes, all_bytes;
  CHECK(!cuMemGetInfo(&free_bytes, &all_bytes));
  printf("%zu\n", free_bytes);
}

static void end_capture(void) {
  CUgraph captured;
  CHECK(!cuStreamEndCapture(stream(), &captured) && !cuGraphInstantiateWithFlags(&graph, captured, 0));
}

/* FIRST SECOND: the second stream waits for what the first has by now. */
static void order_streams(void) {
  CHECK(event_in_stream || !cuEventCreate(&event_in_stream, CU_EVENT_DISABLE_TIMING));
  CHECK(!cuEventRecord(event_in_stream, stream()));
  CHECK(!cuStreamWaitEvent(stream(), event_in_stream, 0));
}

static void reset(int index) {
  CHECK(!cuDevicePrimaryCtxReset(index));
  memset(streams[index], 0, sizeof *streams), memset(loaded, 0, sizeof loaded);
}

static int obey_cuda(char *command) {
  if (!strcmp(command, "device")) use_device(number());
  ON("launch") launch(EMPTY, "kernel");
  ON("spin") launch(SPIN, "spin");
  ON("add") launch(ADD, "add_one");
  ON("launch-many") launch_many(number());
  ON("unload") CHECK(!cuModuleUnload(module) && memset(loaded, 0, sizeof loaded));
  ON("allocate") CHECK(!cuMemAlloc(&buffer, number()));
  ON("allocate-managed") allocate_managed(number());
  ON("pin") CHECK(!cuMemAllocHost(&pinned, number()));
  ON("free") CHECK(!cuMemFree(buffer));
  ON("free-bytes") print_free_bytes();
  ON("first-number") print_first_number();
  ON("copy") copy_from(NULL);
  ON("pinned-copy") copy_from(pinned);
  ON("peer-copy") CHECK(!cuMemcpyPeerAsync(buffer, NULL, buffer, NULL, number(), NULL));
  ON("fill") CHECK(!cuMemsetD8Async(buffer, 0, number(), NULL));
  ON("query") cuStreamQuery(NULL);
  ON("order") order_streams();
  ON("name-device") nvtxNameCuDeviceA(0, rest);
  ON("name-stream") nvtxNameCuStreamA(streams[device][1], rest);
  ON("profiler") CHECK(!(number() ? cuProfilerStart : cuProfilerStop)());
  ON("launch-graphs") for (long count = number(); count > 0; count--) CHECK(!cuGraphLaunch(graph, streams[device][2]));
  ON("synchronize") CHECK(!cuCtxSynchronize());
  ON("synchronize-stream") CHECK(!cuStreamSynchronize(stream()));
  ON("reset") reset(number());
  ON("begin-capture") CHECK(!cuStreamBeginCapture(stream(), CU_STREAM_CAPTURE_MODE_GLOBAL));
  ON("end-capture") end_capture();
  ON("launch-graph") CHECK(!cuGraphLaunch(graph, stream()));
  else return 0;
  return 1;
}
