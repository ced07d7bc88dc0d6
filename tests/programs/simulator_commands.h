/* The puppet's commands that only the simulated device has. */
#include "../device/device.h"
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>
#include <dlfcn.h>

/* Looked up when used, so that the puppet also starts on a real driver. */
#define SIMULATED(name) (*(__typeof__(name) *)dlsym(RTLD_DEFAULT, #name))

static void *client;

/* Carries out a command inside the call with which the CUDA runtime would do it. */
static void through_runtime(char *command) {
#define CALL_OF(command, function, version) {command, {true, .id = CUPTI_RUNTIME_TRACE_CBID_##function##_##version, .name = #function}}
  struct {
    const char *command;
    struct call call;
  } calls[] = {
      CALL_OF("launch", cudaLaunchKernel, v7000),    CALL_OF("copy", cudaMemcpyAsync, v3020),
      CALL_OF("query", cudaStreamQuery, v3020),      CALL_OF("synchronize-stream", cudaStreamSynchronize, v3020),
      CALL_OF("allocate", cudaMalloc, v3020),        CALL_OF("synchronize", cudaDeviceSynchronize, v3020),
  }, *found = calls;
  while (strcmp(found->command, command)) found++;
  SIMULATED(sim_call)(&found->call, false);
  obey_cuda(command);
  SIMULATED(sim_call)(&found->call, true);
}

/* Tells CUPTI of seven calls of the driver that may take long, and of two that cannot. */
static void make_rare_calls(void) {
#define DRIVER_CALL(function) {.id = CUPTI_DRIVER_TRACE_CBID_##function, .name = #function}
  struct call calls[] = {
      DRIVER_CALL(cuGraphInstantiateWithParams), DRIVER_CALL(cuGraphUpload),         DRIVER_CALL(cuGraphExecUpdate_v2),
      DRIVER_CALL(cuMemSetAccess),               DRIVER_CALL(cuIpcOpenMemHandle_v2), DRIVER_CALL(cuLinkComplete),
      DRIVER_CALL(cuDevicePrimaryCtxRetain),     DRIVER_CALL(cuMemGetAccess),        DRIVER_CALL(cuGraphMemcpyNodeSetParams),
  };
  for (struct call *call = calls; call < calls + sizeof calls / sizeof *calls; call++) {
    SIMULATED(sim_call)(call, false);
    SIMULATED(sim_call)(call, true);
  }
}

static int obey_simulator(char *command) {
  if (!strcmp(command, "heat")) SIMULATED(sim_is_hot)[number()] ^= 1;
  ON("runtime") through_runtime(word());
  ON("rare-calls") make_rare_calls();
  ON("step-clock") SIMULATED(sim_clock_step_ns) += 1000000000LL * (long)number();
  ON("fail-cupti") SIMULATED(sim_hooks).fail();
  ON("costs") printf("%ld %ld %ld\n", SIMULATED(sim_costs).callbacks, SIMULATED(sim_costs).records, SIMULATED(sim_costs).sessions);
  ON("clocks-given") printf("%ld\n", SIMULATED(sim_costs).clocks);
  ON("destroy") CHECK(!cuCtxDestroy(SIMULATED(sim_context)(number())));
  ON("load-client") CHECK(client = dlopen(rest, RTLD_LAZY));
  ON("client") ((void (*)(void))dlsym(client, rest))();
  else return 0;
  return 1;
}
