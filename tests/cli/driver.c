// As much of a driver as `doctor` asks about: one new GPU and one old. cuInit returns STATUS.
#include <stdio.h>

enum { MULTIPROCESSOR_COUNT = 16, COMPUTE_CAPABILITY_MAJOR = 75 };

static int answer(int *place, int value) {
  *place = value;
  return 0;
}

int cuInit(unsigned flags) { return STATUS; }
int cuGetErrorString(int error, const char **text) { return 1; }
int cuDriverGetVersion(int *version) { return answer(version, 12040); }
int cuDeviceGetCount(int *count) { return answer(count, 2); }
int cuDeviceGet(int *device, int ordinal) { return answer(device, ordinal); }
int cuDeviceGetName(char *name, int size, int device) {
  return snprintf(name, size, device ? "Old" : "New") < 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  if (attribute == COMPUTE_CAPABILITY_MAJOR) return answer(value, device ? 6 : 9);
  return answer(value, attribute == MULTIPROCESSOR_COUNT ? 10 : 0);
}
