/* GPU and CPU counters for a program that wants the numbers itself. Link with -lnvtx_injection,
 * or with CMake: find_package(NvtxMetrics) and NvtxMetrics::NvtxMetrics. No NVTX is needed, and
 * no trace is written. */
#ifndef NVTX_METRICS_H
#define NVTX_METRICS_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* As a device: that of the thread's CUDA context, or else the first. */
#define NVTX_METRICS_CURRENT_DEVICE (-1)

typedef struct nvtx_measurement nvtx_measurement;

/* Starts measuring the named metrics, such as "dram__bytes.sum" or "cpu:time". It first waits for
 * the device's earlier work. A device measures one thing at a time, and CPU counters follow the
 * calling thread. Returns NULL only if a name is NULL; nvtx_metrics_stop reports all else. */
nvtx_measurement *nvtx_metrics_start(const char *const *names, size_t count, int device);

/* Waits for the device, writes one value for each name, and frees the measurement. Any number of
 * kernels may have run. A value that could not be taken is NaN, and `message`, which may be NULL,
 * gets the cause and the remedy. Returns how many are NaN, or -1 for a NULL measurement. */
int nvtx_metrics_stop(nvtx_measurement *measurement, double *values, char *message, size_t message_size);

/* Calls `each` for every metric of this machine's CPU and of the device. The texts last for the
 * call. Returns 0, or 1 with a `message` if only the CPU's could be listed. */
int nvtx_metrics_list(int device, void (*each)(const char *name, const char *unit, const char *description, void *user),
                      void *user, char *message, size_t message_size);

#ifdef __cplusplus
}
#endif
#endif
