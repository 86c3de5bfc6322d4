// libnvidia-ml: heat, power, and what holds the clocks down.
#include <ctime>

#include "nvml_device.h"

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned* milliwatts) {
  CARD(device);
  return device->began("loaded_watts") ? reading(device, "loaded_watts", "", milliwatts, 1e3) : reading(device, "watts", "71.5", milliwatts, 1e3);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned* mhz) {
  CARD(device);
  RULE(type == NVML_CLOCK_SM, "it asks for the multiprocessors' clock");
  return device->began("loaded_mhz") ? reading(device, "loaded_mhz", "", mhz) : reading(device, "clock_mhz", "1980", mhz);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t, unsigned* celsius) {
  CARD(device);
  return device->has("hot") ? give(celsius, 91) : reading(device, "celsius", "41", celsius);
}

nvmlReturn_t nvmlDeviceGetTemperatureThreshold(nvmlDevice_t device, nvmlTemperatureThresholds_t which, unsigned* celsius) {
  CARD(device);
  if (which == NVML_TEMPERATURE_THRESHOLD_MEM_MAX) return reading(device, "memory_ceiling", "N/A", celsius);
  return which == NVML_TEMPERATURE_THRESHOLD_GPU_MAX ? reading(device, "ceiling", "87", celsius) : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetMarginTemperature(nvmlDevice_t device, nvmlMarginTemperature_t* margin) {
  CARD(device);
  RULE(margin->version == nvmlMarginTemperature_v1, "the struct names its version");
  return reading(device, "margin", "N/A", &margin->marginTemperature);
}

// One bit that no driver has yet is always set.
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long* reasons) {
  CARD(device);
  static int stalls = 0;
  if (device->began("stall") && stalls++ == 0) sleep(6);
  if (node::text(device->gpu, "slowdowns") == "N/A") return NVML_ERROR_NOT_SUPPORTED;
  *reasons = 1ull << 40;
  if (device->has("counter_only")) return NVML_SUCCESS;
  if (device->throttles("power_cap")) *reasons |= nvmlClocksEventReasonSwPowerCap;
  if (device->throttles("software_thermal")) *reasons |= nvmlClocksEventReasonSwThermalSlowdown;
  if (device->throttles("hardware_thermal")) *reasons |= nvmlClocksThrottleReasonHwSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown;
  if (device->throttles("power_brake")) *reasons |= nvmlClocksThrottleReasonHwSlowdown | nvmlClocksThrottleReasonHwPowerBrakeSlowdown;
  if (device->throttles("unexplained")) *reasons |= nvmlClocksThrottleReasonHwSlowdown;
  return NVML_SUCCESS;
}

// What it had gathered before, and while it throttles, a share of the time.
static unsigned long long throttled_ns(nvmlDevice_t device, const char* kind) {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  static const unsigned long long first = now.tv_sec * 1000000000ull + now.tv_nsec;
  double share = device->throttles(kind) ? node::number(device->gpu, "throttle_percent", 25) / 100 : 0;
  return 1e3 * node::number(device->gpu, std::string("us_of_") + kind, 1) + share * (now.tv_sec * 1000000000ull + now.tv_nsec - first);
}

nvmlReturn_t nvmlDeviceGetViolationStatus(nvmlDevice_t device, nvmlPerfPolicyType_t policy, nvmlViolationTime_t* time) {
  CARD(device);
  return policy == NVML_PERF_POLICY_THERMAL ? give(time, nvmlViolationTime_t{0, throttled_ns(device, "software_thermal")}) : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t throttling_field(nvmlDevice_t device, nvmlFieldValue_t& field) {
  auto counter = [&](const char* kind) {
    field.valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
    if (node::text(device->gpu, "unreadable") == kind) return NVML_ERROR_UNKNOWN;
    std::string gathered = node::text(device->gpu, std::string("us_of_") + kind);
    return gathered == "N/A" ? NVML_ERROR_NOT_SUPPORTED : gathered == "denied" ? NVML_ERROR_NO_PERMISSION : give(&field.value.ullVal, throttled_ns(device, kind));
  };
  // Before 580.82 the counters had the numbers 251 to 253, and before 575 those were settings that never change.
  int major = 0, minor = 0;
  sscanf(driver().c_str(), "%d.%d", &major, &minor);
  bool is_renumbered = major > 580 || (major == 580 && minor >= 82);
  unsigned id = field.fieldId;
  if (!is_renumbered && id > 253) return NVML_ERROR_NOT_SUPPORTED;
  if (id >= 251 && id <= 253) {
    if (major < 575 || is_renumbered) return counter("a setting");
    id += NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN - 251;
  }
  switch (id) {
    case NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN: return counter("software_thermal");
    case NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN: return counter("hardware_thermal");
    case NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN: return counter("power_brake");
    case NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_POWER_CAP: return counter("power_cap");
    case NVML_FI_DEV_MEMORY_TEMP: return small_field(device, "memory_celsius", "N/A", field);
    default: return NVML_ERROR_NOT_SUPPORTED;
  }
}
