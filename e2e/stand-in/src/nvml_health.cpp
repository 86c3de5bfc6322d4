// libnvidia-ml: faults of memory, recovery actions and Xid errors.
#include "nvml_device.h"

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type, nvmlEccCounterType_t counter, unsigned long long* count) {
  CARD(device);
  RULE(type == NVML_MEMORY_ERROR_TYPE_UNCORRECTED && counter == NVML_VOLATILE_ECC, "it asks for volatile, uncorrected errors");
  nvmlReturn_t status = reading(device, "ecc_errors", "0", count);
  return *count += device->began("ecc_error"), status;
}

nvmlReturn_t nvmlDeviceGetRepairStatus(nvmlDevice_t device, nvmlRepairStatus_t* status) {
  CARD(device);
  RULE(status->version == nvmlRepairStatus_v1, "the struct names its version");
  return reading(device, "channel_repair", "0", &status->bChannelRepairPending) ?: reading(device, "tpc_repair", "0", &status->bTpcRepairPending);
}

nvmlReturn_t nvmlDeviceGetUnrepairableMemoryFlag_v1(nvmlDevice_t device, nvmlUnrepairableMemoryStatus_v1_t* status) {
  CARD(device);
  static_assert(sizeof *status == sizeof(unsigned), "the agent takes the struct for one flag");
  return reading(device, "unrepairable", "N/A", &status->bUnrepairableMemory);
}

nvmlReturn_t nvmlDeviceGetSramEccErrorStatus(nvmlDevice_t device, nvmlEccSramErrorStatus_t* status) {
  CARD(device);
  RULE(status->version == nvmlEccSramErrorStatus_v1, "the struct names its version");
  return reading(device, "sram_limit_passed", "denied", &status->bThresholdExceeded);
}

nvmlReturn_t health_field(nvmlDevice_t device, nvmlFieldValue_t& field) {
  switch (field.fieldId) {
    case NVML_FI_DEV_REMAPPED_PENDING: return small_field(device, "remap_pending", "0", field);
    case NVML_FI_DEV_REMAPPED_FAILURE: return small_field(device, "remap_failed", "0", field);
    case NVML_FI_DEV_REMAPPED_COR: return small_field(device, "rows_corrected", "0", field);
    case NVML_FI_DEV_REMAPPED_UNC: return small_field(device, "rows_uncorrected", "0", field);
    case NVML_FI_DEV_RETIRED_PENDING: return small_field(device, "retirement_pending", "N/A", field);
    case NVML_FI_DEV_RETIRED_SBE: return small_field(device, "pages_corrected", "N/A", field);
    case NVML_FI_DEV_RETIRED_DBE: return small_field(device, "pages_uncorrected", "N/A", field);
    case NVML_FI_DEV_GET_GPU_RECOVERY_ACTION: return small_field(device, "recovery_action", "0", field);
    case NVML_FI_DEV_RESET_STATUS: return small_field(device, "reset_required", "N/A", field);
    case NVML_FI_DEV_DRAIN_AND_RESET_STATUS: return small_field(device, "drain_and_reset", "N/A", field);
    default: return NVML_ERROR_NOT_SUPPORTED;
  }
}

struct nvmlEventSet_st {
  nvmlDevice_t device = nullptr;
  bool is_raised = false;
};

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t* set) { return give(set, new nvmlEventSet_st); }
nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) { return delete set, NVML_SUCCESS; }

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, nvmlEventSet_t set) {
  CARD(device);
  RULE(types == nvmlEventTypeXidCriticalError && !set->device, "it asks for one card's Xid errors");
  return device->has("vgpu") ? NVML_ERROR_NOT_SUPPORTED : give(&set->device, device);
}

// An event is given once.
nvmlReturn_t nvmlEventSetWait(nvmlEventSet_t set, nvmlEventData_t* event, unsigned milliseconds) {
  RULE(set->device && milliseconds == 0, "a card was registered, and the watch is not held up");
  if (set->is_raised || !set->device->began("xid")) return NVML_ERROR_TIMEOUT;
  set->is_raised = true;
  return give(event, nvmlEventData_t{set->device, nvmlEventTypeXidCriticalError, (unsigned long long)node::number(set->device->gpu, "xid", 0), ~0u, ~0u});
}
