/* Stands in for PyTorch's allocator of GPU memory, and for the driver. Like the real allocator, it
 * passes its totals to a function that it imports from PyTorch's libc10. */
#include <stddef.h>
#include <stdint.h>

typedef struct { int8_t type, index; } Device;
enum { CUDA = 1, SEGMENT_BYTES = 1 << 21 };

void report(void *, int64_t, size_t, size_t, Device) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");

void change(int index, long bytes) {
  static size_t allocated[2], reserved[2];
  allocated[index] += bytes;
  while (reserved[index] < allocated[index]) reserved[index] += SEGMENT_BYTES;
  report(&allocated[index], bytes, allocated[index], reserved[index], (Device){CUDA, index});
}

int cuDeviceGet(int *device, int index) { return *device = index, 0; }

int cuDeviceTotalMem_v2(size_t *bytes, int device) { return *bytes = (device + 1) * 1000000000UL, 0; }
