// The measuring API for C++11. Each thread has one measurement at a time.
#ifndef NVTX_METRICS_HPP
#define NVTX_METRICS_HPP

#include "nvtx_metrics.h"
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

namespace nvtx_metrics {
namespace detail {

struct Started {
  nvtx_measurement *measurement = nullptr;
  size_t count = 0;
  std::string lastPrinted;
};

inline Started &started() {
  static thread_local Started state;
  return state;
}

inline void pass_on(const char *message, std::string *problem) {
  if (problem) *problem = message;
  if (problem || !*message || started().lastPrinted == message) return;
  std::fprintf(stderr, "nvtx-metrics: %s\n", message);
  started().lastPrinted = message;
}

}  // namespace detail

// Throws std::logic_error if the thread's last measurement was not stopped.
inline void measureMetricsStart(const std::vector<std::string> &names, int device = NVTX_METRICS_CURRENT_DEVICE) {
  detail::Started &state = detail::started();
  if (state.measurement) throw std::logic_error("measureMetricsStart was called twice without measureMetricsStop");
  std::vector<const char *> texts;
  for (const std::string &name : names) texts.push_back(name.c_str());
  state.count = names.size();
  state.measurement = nvtx_metrics_start(texts.data(), texts.size(), device);
}

// One value for each name, or NaN. The cause of a NaN goes to `problem`, or else once to stderr.
// Throws std::logic_error if nothing was started.
inline std::vector<double> measureMetricsStop(std::string *problem = nullptr) {
  detail::Started &state = detail::started();
  if (!state.measurement) throw std::logic_error("measureMetricsStop was called without measureMetricsStart");
  std::vector<double> values(state.count);
  char message[2048];
  nvtx_metrics_stop(state.measurement, values.data(), message, sizeof message);
  state.measurement = nullptr;
  detail::pass_on(message, problem);
  return values;
}

struct Metric {
  std::string name, unit, description;
};

inline std::vector<Metric> queryMetrics(int device = NVTX_METRICS_CURRENT_DEVICE, std::string *problem = nullptr) {
  std::vector<Metric> metrics;
  char message[2048] = "";
  auto add = [](const char *name, const char *unit, const char *description, void *all) noexcept {
    static_cast<std::vector<Metric> *>(all)->push_back(Metric{name, unit, description});
  };
  nvtx_metrics_list(device, add, &metrics, message, sizeof message);
  detail::pass_on(message, problem);
  return metrics;
}

}  // namespace nvtx_metrics
#endif
