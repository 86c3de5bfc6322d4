// libnvidia-ml. Faults that begin mid-run begin once CUDA has used the GPU.
#include <nvml.h>

#include <cstring>
#include <ctime>

#include "node.h"

struct nvmlDevice_st {
  int gpu, slice;

  bool has(const char* key) const { return node::has(gpu, key); }
  bool began(const char* key) const { return has(key) && node::has_mark(gpu, "used"); }
  bool throttles(const char* kind) const { return node::text(gpu, "throttle") == kind && (has("from_start") || began("throttle")); }
};

static bool started = false;

static std::string driver() { return node::text("driver", "580.95.05"); }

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

static nvmlReturn_t give(char* answer, unsigned room, const std::string& text) {
  return text.size() < room ? (strcpy(answer, text.c_str()), NVML_SUCCESS) : NVML_ERROR_INSUFFICIENT_SIZE;
}

nvmlReturn_t nvmlInit() { return started = true, (nvmlReturn_t)node::number("nvml_init_error", NVML_SUCCESS); }
nvmlReturn_t nvmlShutdown() { return started = false, NVML_SUCCESS; }
nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned room) { return give(version, room, driver()); }
nvmlReturn_t nvmlDeviceGetCount(unsigned* count) { return give(count, node::gpus()); }

nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t* device) {
  RULE((int)index < node::gpus(), "the index is a card's");
  return node::has(index, "absent") ? NVML_ERROR_GPU_IS_LOST : give(device, new nvmlDevice_st{(int)index, -1});
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* mode, unsigned* pending) { CARD(device); return give(mode, *pending = node::slices() > 0 || device->has("empty_mig")); }
nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned* count) { CARD(device); return give(count, 7); }

// Only the odd slots are filled.
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned slot, nvmlDevice_t* slice) {
  CARD(device);
  if (device->has("broken_mig")) return NVML_ERROR_UNKNOWN;
  return slot % 2 && (int)slot / 2 < node::slices() ? give(slice, new nvmlDevice_st{device->gpu, (int)slot / 2}) : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned room) { ANY(device); return give(uuid, room, node::uuid(device->gpu, device->slice)); }

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned room) {
  ANY(device);
  return give(name, room, node::text("model", "Stand-in GPU") + (device->slice < 0 ? "" : " MIG 1g.10gb"));
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned* milliwatts) { CARD(device); return give(milliwatts, 700000); }
nvmlReturn_t nvmlDeviceGetPowerManagementDefaultLimit(nvmlDevice_t device, unsigned* milliwatts) { CARD(device); return give(milliwatts, 700000); }
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned* milliwatts) { CARD(device); return give(milliwatts, 71500); }
nvmlReturn_t nvmlDeviceGetMemoryBusWidth(nvmlDevice_t device, unsigned* bits) { CARD(device); return give(bits, node::number("memory_bus_bits", 8)); }
nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned* mhz) { CARD(device); return give(mhz, type == NVML_CLOCK_SM ? 1980 : 0); }

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned* mhz) {
  CARD(device);
  return give(mhz, type == NVML_CLOCK_MEM ? node::number("memory_mhz", 1) : 1980);
}

nvmlReturn_t nvmlDeviceGetMemoryAffinity(nvmlDevice_t device, unsigned words, unsigned long* nodes, nvmlAffinityScope_t scope) {
  CARD(device);
  RULE(words > 0 && scope == NVML_AFFINITY_SCOPE_NODE, "it asks for a NUMA node");
  return give(nodes, 1ul << device->gpu % 2);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t, unsigned* celsius) { CARD(device); return give(celsius, device->has("hot") ? 91 : 41); }

nvmlReturn_t nvmlDeviceGetTemperatureThreshold(nvmlDevice_t device, nvmlTemperatureThresholds_t which, unsigned* celsius) {
  CARD(device);
  return which == NVML_TEMPERATURE_THRESHOLD_GPU_MAX ? give(celsius, 87) : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkGeneration(nvmlDevice_t device, unsigned* generation) { CARD(device); return device->has("no_max_link") ? NVML_ERROR_NOT_SUPPORTED : give(generation, 5); }
nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t device, unsigned* width) { CARD(device); return give(width, 16); }

// A link that flaps is by turns fast and narrow, and slow and wide.
static bool flapped = false;

nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t device, unsigned* width) {
  CARD(device);
  return give(width, device->has("narrow_link") || (device->has("flapping_link") && !flapped) ? 8 : 16);
}

// An idle link drops to the first generation.
nvmlReturn_t nvmlDeviceGetCurrPcieLinkGeneration(nvmlDevice_t device, unsigned* generation) {
  CARD(device);
  flapped = device->has("flapping_link") && !flapped;
  return give(generation, !node::has_mark(device->gpu, "copying") ? 1 : device->has("slow_link") || flapped ? 3 : 5);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  OWN(device);
  RULE(memory->version == nvmlMemory_v2, "the struct names its version");
  memory->used = device->has("foreign_process") || device->has("hidden_process") ? 500 << 20 : 0;
  return give(&memory->total, node::memory_bytes());
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* rates) {
  ANY(device);
  static int looks = 0;
  bool busy = device->has("busy") || (device->has("was_busy") && looks++ == 0);
  return node::slices() ? NVML_ERROR_NOT_SUPPORTED : give(rates, nvmlUtilization_t{busy ? 100u : 0u, 0});
}

static nvmlReturn_t list(unsigned found, unsigned* count, nvmlProcessInfo_t* processes) {
  if (*count < found) return *count = found, NVML_ERROR_INSUFFICIENT_SIZE;
  for (unsigned at = 0; at < found; at++) processes[at] = {4242 + at, 500 << 20, ~0u, ~0u};
  return give(count, found);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_t* processes) {
  OWN(device);
  return list(device->has("foreign_process") + device->began("late_process"), count, processes);
}

nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_t* processes) {
  OWN(device);
  return list(device->has("mps_client"), count, processes);
}

// It has two errors from long ago.
nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type, nvmlEccCounterType_t counter, unsigned long long* count) {
  CARD(device);
  RULE(type == NVML_MEMORY_ERROR_TYPE_UNCORRECTED && counter == NVML_VOLATILE_ECC, "it asks for volatile, uncorrected errors");
  return give(count, 2 + device->began("ecc_error"));
}

// One bit that no driver has yet is always set.
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long* reasons) {
  CARD(device);
  static int stalls = 0;
  if (device->began("stall") && stalls++ == 0) sleep(6);
  *reasons = 1ull << 40;
  if (device->has("counter_only")) return NVML_SUCCESS;
  if (device->throttles("power_cap")) *reasons |= nvmlClocksEventReasonSwPowerCap;
  if (device->throttles("software_thermal")) *reasons |= nvmlClocksEventReasonSwThermalSlowdown;
  if (device->throttles("hardware_thermal")) *reasons |= nvmlClocksThrottleReasonHwSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown;
  if (device->throttles("power_brake")) *reasons |= nvmlClocksThrottleReasonHwSlowdown | nvmlClocksThrottleReasonHwPowerBrakeSlowdown;
  if (device->throttles("unexplained")) *reasons |= nvmlClocksThrottleReasonHwSlowdown;
  return NVML_SUCCESS;
}

// While it throttles, it does so for a quarter of the time.
static unsigned long long throttled_ns(nvmlDevice_t device, const char* kind) {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  static const unsigned long long first = now.tv_sec * 1000000000ull + now.tv_nsec;
  return 1000 + (device->throttles(kind) ? (now.tv_sec * 1000000000ull + now.tv_nsec - first) / 4 : 0);
}

nvmlReturn_t nvmlDeviceGetViolationStatus(nvmlDevice_t device, nvmlPerfPolicyType_t policy, nvmlViolationTime_t* time) {
  CARD(device);
  return policy == NVML_PERF_POLICY_THERMAL ? give(time, nvmlViolationTime_t{0, throttled_ns(device, "software_thermal")}) : NVML_ERROR_NOT_SUPPORTED;
}

static nvmlReturn_t field(nvmlDevice_t device, nvmlFieldValue_t& field) {
  auto flag = [&](bool value) { return field.valueType = NVML_VALUE_TYPE_UNSIGNED_INT, give(&field.value.uiVal, value); };
  auto counter = [&](const char* kind) {
    field.valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
    return node::text(device->gpu, "unreadable") == kind ? NVML_ERROR_NOT_SUPPORTED : give(&field.value.ullVal, throttled_ns(device, kind));
  };
  // Before 580.82 the counters had the numbers 251 to 253, and before 575 those were settings that never change.
  unsigned id = field.fieldId;
  if (driver() < "580.82" && id > 253) return NVML_ERROR_NOT_SUPPORTED;
  if (id >= 251 && id <= 253) {
    if (driver() < "575" || driver() >= "580.82") return counter("a setting");
    id += NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN - 251;
  }
  switch (id) {
    case NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN: return counter("software_thermal");
    case NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN: return counter("hardware_thermal");
    case NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN: return counter("power_brake");
    case NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_POWER_CAP: return counter("power_cap");
    case NVML_FI_DEV_REMAPPED_PENDING: return flag(device->has("remap_pending"));
    case NVML_FI_DEV_REMAPPED_FAILURE: return flag(device->has("remap_failed"));
    case NVML_FI_DEV_C2C_LINK_COUNT: return device->has("c2c") ? flag(true) : NVML_ERROR_NOT_SUPPORTED;
    default: return NVML_ERROR_NOT_SUPPORTED;
  }
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t* fields) {
  CARD(device);
  for (int at = 0; at < count; at++) fields[at].nvmlReturn = field(device, fields[at]);
  return NVML_SUCCESS;
}
