// libcuda: memory and copies.
#include <malloc.h>

#include <algorithm>
#include <cstring>
#include <mutex>

#include "device.h"

constexpr size_t FENCE = 4096;
constexpr char FENCE_BYTE = 0x5c, FRESH_BYTE = 0x7f;

struct Allocation {
  CUcontext context;
  size_t bytes;
  bool pinned;
};

// Freed buffers stay with the process, which would otherwise spend much of its time on page faults.
[[gnu::constructor]] static void keep_freed_memory() { mallopt(M_MMAP_THRESHOLD, 32 << 20), mallopt(M_TRIM_THRESHOLD, 256 << 20); }

static std::mutex table_lock;
static std::map<const char*, Allocation> allocations;

static bool within(CUcontext context, bool pinned, const void* start, size_t bytes) {
  std::lock_guard held(table_lock);
  auto after = allocations.upper_bound((const char*)start);
  if (after == allocations.begin()) return false;
  auto [base, found] = *std::prev(after);
  return found.context == context && found.pinned == pinned && (const char*)start + bytes <= base + found.bytes;
}

bool device::owns(CUcontext context, const void* start, size_t bytes) { return within(context, false, start, bytes); }

// Fresh memory is not zeroed, and a fence after it shows a kernel that wrote too far.
static char* allocate(size_t bytes, bool pinned) {
  RULE(bytes > 0, "the size is not 0");
  char* base = (char*)aligned_alloc(256, (bytes + FENCE + 255) / 256 * 256);
  memset(base, FRESH_BYTE, bytes);
  memset(base + bytes, FENCE_BYTE, FENCE);
  std::lock_guard held(table_lock);
  allocations[base] = {device::current(), bytes, pinned};
  return base;
}

static size_t release(char* base, bool pinned) {
  RULE(within(device::current(), pinned, base, 1), "the memory is of this kind, and of the current context");
  for (CUstream stream : device::current()->streams) RULE(stream->pending.empty(), "no work is pending");
  std::lock_guard held(table_lock);
  auto entry = allocations.extract(base);
  RULE(entry, "the address is the start of an allocation");
  size_t bytes = entry.mapped().bytes;
  RULE((size_t)std::count(base + bytes, base + bytes + FENCE, FENCE_BYTE) == FENCE, "nothing wrote past the end");
  return free(base), bytes;
}

static size_t free_bytes() { return node::memory_bytes() - ((size_t)node::number(device::current()->gpu, "taken_mib", 0) << 20) - device::current()->allocated; }

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  *total = node::memory_bytes();
  *free = free_bytes();
  if (node::has(device::current()->gpu, "overstates_free")) *free *= 2;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  if (bytes > free_bytes()) return CUDA_ERROR_OUT_OF_MEMORY;
  device::current()->allocated += bytes;
  return *address = (CUdeviceptr)allocate(bytes, false), CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) { return device::current()->allocated -= release((char*)address, false), CUDA_SUCCESS; }

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned flags) {
  RULE(!(flags & CU_MEMHOSTALLOC_WRITECOMBINED), "memory that the host reads is not write-combined");
  return *address = allocate(bytes, true), CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* address) {
  unlink(node::mark(device::current()->gpu, "copying").c_str());
  return release((char*)address, true), CUDA_SUCCESS;
}

static CUresult copy(const char* name, void* to, const void* from, size_t bytes, CUstream stream, double seconds) {
  device::check(stream);
  return device::queue(stream, name, to, [=] { memcpy(to, from, bytes); }, seconds), CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  CUcontext context = device::current();
  RULE(device::owns(context, (void*)to, bytes) && !device::owns(context, from, 1), "it goes from host to device");
  bool pinned = within(context, true, from, bytes);
  if (pinned && bytes > 65536) node::set_mark(context->gpu, "copying");
  return copy(pinned ? "upload" : "write", (void*)to, from, bytes, stream, pinned ? device::seconds(context, "upload", bytes) : 0);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  CUcontext context = device::current();
  RULE(device::owns(context, (void*)from, bytes) && !device::owns(context, to, 1), "it goes from device to host");
  bool pinned = within(context, true, to, bytes);
  return copy(pinned ? "download" : "read", to, (void*)from, bytes, stream, pinned ? device::seconds(context, "download", bytes) : 0);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  CUcontext context = device::current();
  RULE(device::owns(context, (void*)to, bytes) && device::owns(context, (void*)from, bytes), "both sides are in bounds");
  return copy("copy", (void*)to, (void*)from, bytes, stream, device::seconds(context, "memory", 2 * bytes));
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext target, CUdeviceptr from, CUcontext source, size_t bytes, CUstream stream) {
  RULE(device::owns(target, (void*)to, bytes) && device::owns(source, (void*)from, bytes), "each side is of its context");
  bool possible = node::can_reach(source->gpu, target->gpu);
  RULE(!possible || source->peers.count(target), "access is enabled, or the copy would silently go through the host");
  return copy("peer", (void*)to, (void*)from, bytes, stream, device::seconds(source, "to" + std::to_string(target->gpu), bytes));
}

CUresult cuMemsetD32Async(CUdeviceptr start, unsigned value, size_t words, CUstream stream) {
  device::check(stream);
  RULE(start % 4 == 0 && device::owns(stream->context, (void*)start, 4 * words), "the words are aligned and in bounds");
  return device::queue(stream, "clear", (void*)start, [=] { std::fill_n((unsigned*)start, words, value); }), CUDA_SUCCESS;
}
