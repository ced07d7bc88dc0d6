// Measures ten kernels: `measure sm__ctas_launched.sum cpu:time`. With no argument, it lists the metrics.
#include <cuda.h>
#include <iostream>
#include <nvtx_metrics.hpp>

static const char *const KERNEL = ".version 6.0\n.target sm_70\n.address_size 64\n.visible .entry empty() { ret; }\n";

int main(int count, char **words) {
  const std::vector<std::string> names(words + 1, words + count);
  if (names.empty()) {
    for (const auto &metric : nvtx_metrics::queryMetrics())
      std::cout << metric.name << " (" << metric.unit << "): " << metric.description << '\n';
    return 0;
  }

  CUcontext context;
  CUmodule module;
  CUfunction kernel;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
      cuModuleLoadData(&module, KERNEL) || cuModuleGetFunction(&kernel, module, "empty")) {
    std::cerr << "there is no usable GPU\n";
    return 1;
  }

  nvtx_metrics::measureMetricsStart(names);
  for (unsigned blocks = 1; blocks <= 10; blocks++) cuLaunchKernel(kernel, blocks, 1, 1, 32, 1, 1, 0, nullptr, nullptr, nullptr);
  const std::vector<double> values = nvtx_metrics::measureMetricsStop();

  for (size_t index = 0; index < names.size(); index++) std::cout << names[index] << ' ' << values[index] << '\n';
}
