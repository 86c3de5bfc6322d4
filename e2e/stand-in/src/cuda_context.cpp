// libcuda: devices and contexts.
#include <algorithm>
#include <vector>

#include "device.h"

static bool started = false;
static std::vector<CUcontext> devices;
static thread_local CUcontext bound = nullptr;

CUcontext device::current() {
  RULE(bound, "the thread has a current context");
  return bound;
}

CUcontext device::by_ordinal(int ordinal) {
  RULE(started && ordinal >= 0 && ordinal < (int)devices.size(), "cuInit came first, and the ordinal is a device's");
  return devices[ordinal];
}

CUresult cuDriverGetVersion(int* version) { return *version = node::number("cuda", 13000), CUDA_SUCCESS; }

CUresult cuGetErrorName(CUresult status, const char** name) {
  *name = status == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : nullptr;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// The order is the reverse of NVML's, so that matching by index would measure the wrong GPU.
CUresult cuInit(unsigned flags) {
  RULE(flags == 0, "flags are 0");
  // NVIDIA's NCCL calls it again.
  if (started) return CUDA_SUCCESS;
  if (int status = node::number("cuda_init_error", 0)) return (CUresult)status;
  std::string visible = getenv("CUDA_VISIBLE_DEVICES") ?: "";
  for (int gpu = node::gpus() - 1; gpu >= 0; gpu--) {
    for (int slice = node::slices() ? 0 : -1; slice < node::slices(); slice++) {
      bool shown = visible.find(node::uuid(gpu, slice)) != std::string::npos && !node::has(gpu, "hidden_from_cuda");
      if (shown && (slice < 0 || devices.empty())) devices.push_back(new CUctx_st{gpu, slice});
    }
  }
  started = true;
  return devices.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) { return *count = devices.size(), started ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED; }
CUresult cuDeviceGet(CUdevice* found, int ordinal) { return device::by_ordinal(*found = ordinal), CUDA_SUCCESS; }

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice ordinal) {
  CUcontext context = device::by_ordinal(ordinal);
  std::string digits = node::uuid(context->gpu, context->slice).substr(4);
  digits.erase(std::remove(digits.begin(), digits.end(), '-'), digits.end());
  for (int at = 0; at < 16; at++) uuid->bytes[at] = stoi(digits.substr(2 * at, 2), nullptr, 16);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice ordinal) {
  int gpu = device::by_ordinal(ordinal)->gpu;
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *value = node::number(gpu, "multiprocessors", 2), CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: return *value = 1000 * node::number(gpu, "boost_mhz", 1), CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return *value = 1000 * node::number(gpu, "memory_mhz", 1), CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return *value = node::number(gpu, "memory_bus_bits", 8), CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = node::number("capability", 90) / 10, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = node::number("capability", 90) % 10, CUDA_SUCCESS;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice ordinal) {
  *context = device::by_ordinal(ordinal);
  while (node::has((*context)->gpu, "context_waits")) pause();
  if (int status = node::number((*context)->gpu, "context_error", 0)) return (CUresult)status;
  (*context)->retained = true;
  node::set_mark((*context)->gpu, "used");
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  RULE(std::count(devices.begin(), devices.end(), context) && context->retained, "the context was retained");
  return bound = context, CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() { return device::finish(device::current()); }

static bool can_reach(CUcontext from, CUcontext to) {
  return node::can_reach(from->gpu, to->gpu);
}

CUresult cuDeviceCanAccessPeer(int* possible, CUdevice from, CUdevice to) {
  return *possible = can_reach(device::by_ordinal(from), device::by_ordinal(to)), CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  RULE(flags == 0 && peer->retained && can_reach(device::current(), peer), "flags are 0, and the peer can be reached");
  return device::current()->peers.insert(peer).second ? CUDA_SUCCESS : CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) {
  RULE(device::current()->peers.erase(peer), "access was enabled");
  return CUDA_SUCCESS;
}
