// What the parts of libnvidia-ml share. Faults that begin mid-run begin once CUDA has used the GPU.
#pragma once
#include <nvml.h>

#include <cstring>

#include "node.h"

struct nvmlDevice_st {
  int gpu, slice;

  bool has(const char* key) const { return node::has(gpu, key); }
  bool began(const char* key) const { return has(key) && node::has_mark(gpu, "used"); }
  bool throttles(const char* kind) const { return node::text(gpu, "throttle") == kind && (has("from_start") || began("throttle")); }
};

inline bool started = false;

static inline std::string driver() { return node::text("driver", "580.95.05"); }

// What is asked of a card. A MIG slice answers only for itself.
#define CARD(device)                                          \
  ANY(device);                                                \
  if (device->slice >= 0) return NVML_ERROR_INVALID_ARGUMENT
// What only a slice answers once its card is split.
#define OWN(device) \
  ANY(device);      \
  if (node::slices() && device->slice < 0) return NVML_ERROR_NO_PERMISSION
#define ANY(device)                                     \
  RULE(started, "nvmlInit came first");                 \
  if (device->began("mute")) return NVML_ERROR_UNKNOWN; \
  if (device->began("lost")) return NVML_ERROR_GPU_IS_LOST

template <typename T, typename Value>
static nvmlReturn_t give(T* answer, Value value) { return *answer = value, NVML_SUCCESS; }

static inline nvmlReturn_t give(char* answer, unsigned room, const std::string& text) {
  if (text == "N/A") return NVML_ERROR_NOT_SUPPORTED;
  return text.size() < room ? (strcpy(answer, text.c_str()), NVML_SUCCESS) : NVML_ERROR_INSUFFICIENT_SIZE;
}

// The GPU's setting times `scale`. One that is `N/A` is not supported, as nvidia-smi prints it, and `denied` is not permitted.
template <typename T>
static nvmlReturn_t reading(nvmlDevice_t device, const char* key, const char* otherwise, T* answer, double scale = 1) {
  std::string value = node::text(device->gpu, key, otherwise);
  return value == "N/A" ? NVML_ERROR_NOT_SUPPORTED : value == "denied" ? NVML_ERROR_NO_PERMISSION : give(answer, (T)(stod(value) * scale));
}

// The fields of each part. Each gives NVML_ERROR_NOT_SUPPORTED for those of the others.
nvmlReturn_t throttling_field(nvmlDevice_t device, nvmlFieldValue_t& field);
nvmlReturn_t link_field(nvmlDevice_t device, nvmlFieldValue_t& field);
nvmlReturn_t health_field(nvmlDevice_t device, nvmlFieldValue_t& field);

static inline nvmlReturn_t small_field(nvmlDevice_t device, const char* key, const char* otherwise, nvmlFieldValue_t& field) {
  return field.valueType = NVML_VALUE_TYPE_UNSIGNED_INT, reading(device, key, otherwise, &field.value.uiVal);
}

// A count, which has risen by the setting `rise` once CUDA has used the GPU.
static inline nvmlReturn_t count_field(nvmlDevice_t device, const char* key, const char* rise, nvmlFieldValue_t& field) {
  field.valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
  nvmlReturn_t status = reading(device, key, "0", &field.value.ullVal);
  if (device->began(rise)) field.value.ullVal += node::number(device->gpu, rise, 0);
  return status;
}
