// libnvidia-ml: PCIe, NVLink and the fabric.
#include <sstream>
#include <vector>

#include "nvml_device.h"

nvmlReturn_t nvmlDeviceGetMaxPcieLinkGeneration(nvmlDevice_t device, unsigned* generation) { CARD(device); return device->has("no_max_link") ? NVML_ERROR_NOT_SUPPORTED : reading(device, "max_generation", "5", generation); }
nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t device, unsigned* width) { CARD(device); return reading(device, "max_width", "16", width); }

// A link that flaps is by turns fast and narrow, and slow and wide.
static bool flapped = false;

nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t device, unsigned* width) {
  CARD(device);
  return device->has("flapping_link") && !flapped ? give(width, 8) : reading(device, "width", "16", width);
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkGeneration(nvmlDevice_t device, unsigned* generation) {
  CARD(device);
  flapped = device->has("flapping_link") && !flapped;
  if (!node::has_mark(device->gpu, "copying")) return reading(device, "idle_generation", "1", generation);
  return flapped ? give(generation, 3) : reading(device, "generation", "5", generation);
}

static unsigned links(nvmlDevice_t device) { return node::number(device->gpu, "nvlinks", 0); }

// The last ones are down, and under MIG all are.
static unsigned active_links(nvmlDevice_t device) { return node::slices() ? 0 : links(device) - node::number(device->gpu, "nvlinks_down", 0); }

// With none, the links lead to a switch.
static std::vector<int> far_ends(nvmlDevice_t device) {
  std::vector<int> ends;
  std::istringstream listed(node::text(device->gpu, "nvlinks_to"));
  for (int end; listed >> end;) ends.push_back(end);
  return ends;
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t* state) {
  CARD(device);
  RULE(link < links(device), "the card has that link");
  return give(state, link < active_links(device) ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED);
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo(nvmlDevice_t device, unsigned link, nvmlPciInfo_t* pci) {
  CARD(device);
  RULE(link < active_links(device), "the link is up");
  std::vector<int> ends = far_ends(device);
  return give(pci->busId, sizeof pci->busId, link < ends.size() ? node::pci_address(ends[link]) : "FFFFFFFF:FF:FF.0");
}

// Errors befall the second link, so that a reader who leaves out the link's number misses them.
nvmlReturn_t link_field(nvmlDevice_t device, nvmlFieldValue_t& field) {
  if (field.fieldId == NVML_FI_DEV_C2C_LINK_COUNT) return small_field(device, "c2c", "N/A", field);
  if (field.fieldId == NVML_FI_DEV_PCIE_REPLAY_COUNTER) return count_field(device, "replays", "new_replays", field);
  if (!links(device)) return NVML_ERROR_NOT_SUPPORTED;
  int capability = node::number("capability", 90);
  auto errors = [&](bool is_there, bool is_hit) { return is_there ? count_field(device, "nvlink_errors", is_hit ? "new_nvlink_errors" : "none", field) : NVML_ERROR_NOT_SUPPORTED; };
  switch (field.fieldId) {
    case NVML_FI_DEV_NVLINK_LINK_COUNT: return small_field(device, "nvlinks", "", field);
    case NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON: return capability < 100 ? small_field(device, "nvlink_mbps", "N/A", field) : NVML_ERROR_NOT_SUPPORTED;
    case NVML_FI_DEV_NVLINK_GET_SPEED: return capability >= 90 ? small_field(device, "nvlink_mbps", "N/A", field) : NVML_ERROR_NOT_SUPPORTED;
    case NVML_FI_DEV_NVSWITCH_CONNECTED_LINK_COUNT: return field.valueType = NVML_VALUE_TYPE_UNSIGNED_INT, give(&field.value.uiVal, far_ends(device).empty() ? active_links(device) : 0);
    case NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL: return errors(capability < 90, true);
    case NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL: return errors(capability < 90, false);
    case NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY: return errors(capability == 90, false);
    case NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY: return errors(capability == 90, field.scopeId == 1);
    case NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS: return errors(capability >= 100, field.scopeId == 1);
    default: return NVML_ERROR_NOT_SUPPORTED;
  }
}

template <typename Info>
static nvmlReturn_t fabric(nvmlDevice_t device, Info* info) {
  static const std::map<std::string, int> STATES = {
      {"", NVML_GPU_FABRIC_STATE_NOT_SUPPORTED}, {"Not Started", NVML_GPU_FABRIC_STATE_NOT_STARTED},
      {"In Progress", NVML_GPU_FABRIC_STATE_IN_PROGRESS}, {"Completed", NVML_GPU_FABRIC_STATE_COMPLETED}};
  info->state = STATES.at(node::text(device->gpu, "fabric"));
  return give(&info->status, (nvmlReturn_t)node::number(device->gpu, "fabric_status", NVML_SUCCESS));
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t* info) { CARD(device); return fabric(device, info); }

#define HEALTH(part, value) NVML_GPU_FABRIC_HEALTH_MASK_##part##_##value << NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_##part

// An older driver knows only the older structs.
nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t* info) {
  CARD(device);
  RULE(info->version == nvmlGpuFabricInfo_v2 || info->version == nvmlGpuFabricInfo_v3, "the struct names its version");
  if (stoi(driver()) < 550) return NVML_ERROR_FUNCTION_NOT_FOUND;
  if (stoi(driver()) < 580 && info->version == nvmlGpuFabricInfo_v3) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  std::string health = node::text(device->gpu, "fabric_health");
  info->healthMask = (health == "degraded" ? HEALTH(DEGRADED_BW, TRUE) : HEALTH(DEGRADED_BW, FALSE)) |
                     (health == "recovering" ? HEALTH(ROUTE_RECOVERY, TRUE) : HEALTH(ROUTE_RECOVERY, FALSE)) |
                     (health == "bad_route" ? HEALTH(ROUTE_UNHEALTHY, TRUE) : HEALTH(ROUTE_UNHEALTHY, FALSE)) |
                     (health == "misconfigured" ? HEALTH(INCORRECT_CONFIGURATION, INCORRECT_SYSGUID) : HEALTH(INCORRECT_CONFIGURATION, NONE));
  if (info->version == nvmlGpuFabricInfo_v3) info->healthSummary = health == "unhealthy" ? NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY : NVML_GPU_FABRIC_HEALTH_SUMMARY_HEALTHY;
  return fabric(device, info);
}
