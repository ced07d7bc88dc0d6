/* libnvidia-ml.so.1. Device N draws 100 (N + 1) watts, and the rest follows from whether it is hot. */
#include "device.h"
#include <nvml.h>
#include <stdio.h>

static int64_t began;

#define NUMBER ((int)(uintptr_t)device - 1)
#define GIVES(assignment) \
  { REQUIRE(began && device); MAY_FAIL; assignment; return NVML_SUCCESS; }

nvmlReturn_t nvmlInit(void) {
  MAY_FAIL;
  began = sim_now();
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
  unsigned number;
  if (sscanf(uuid, "GPU-5a000000-0000-0000-0000-%12x", &number) != 1) return NVML_ERROR_NOT_FOUND;
  *device = (nvmlDevice_t)(uintptr_t)(number + 1);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned room) { return snprintf(version, room, "575.51.03") < 0; }
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned room) GIVES(snprintf(name, room, "Simulated GPU %d", NUMBER))
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) GIVES(rates->gpu = 90)
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) GIVES(memory->used = 3000000000)
nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *mhz)
    GIVES(*mhz = type == NVML_CLOCK_MEM ? 1215 : sim_is_hot[NUMBER] ? 705 : 1410)
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *celsius)
    GIVES(*celsius = sensor + (sim_is_hot[NUMBER] ? 91 : 60))
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *milliwatts) GIVES(*milliwatts = 100000 * (NUMBER + 1))
nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *millijoules)
    GIVES(*millijoules = 5000000 + (sim_now() - began) * (NUMBER + 1) / 10000)
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long *reasons)
    GIVES(*reasons = sim_is_hot[NUMBER] ? nvmlClocksThrottleReasonSwThermalSlowdown : nvmlClocksThrottleReasonApplicationsClocksSetting)
