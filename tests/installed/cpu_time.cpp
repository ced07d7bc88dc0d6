// Uses an installed header and library, with no CUDA. Exits with 0 if it was given a CPU time.
#include <nvtx_metrics.hpp>

int main() {
  nvtx_metrics::measureMetricsStart({"cpu:time"});
  for (volatile int turn = 0; turn < 1000000; turn = turn + 1) {
  }
  return nvtx_metrics::measureMetricsStop()[0] > 0 ? 0 : 1;
}
