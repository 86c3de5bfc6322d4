// The stand-in's GPUs, as libcuda shares them with cuBLASLt and NCCL.
//
// Work is queued, and runs only when somebody waits for it, so a missing wait shows as a wrong result.
#pragma once
#include <cuda.h>

#include <deque>
#include <functional>
#include <set>
#include <string>

#include "node.h"

struct CUctx_st {
  int gpu, slice;
  bool has_fault = node::has(gpu, "fault");
  bool retained = false, armed = false, spent = false;
  size_t allocated = 0;
  // After a fault, every wait gives it.
  CUresult broken = CUDA_SUCCESS;
  std::set<CUcontext> peers = {};
  std::set<CUstream> streams = {};
};

struct CUstream_st {
  CUcontext context;
  std::deque<std::function<void()>> pending = {};
  // The time that its work has taken at the speeds of stand-in.conf, and that and the real time at its last event.
  double paced_seconds = 0, paced_at_event = 0, real_at_event = 0;
  // The outputs of the paced work that it has just done, and that work's name.
  std::set<void*> done = {};
  std::string doing = {};
};

namespace device {

CUcontext current();
CUcontext by_ordinal(int ordinal);
// Whether the bytes lie within one allocation of that context.
bool owns(CUcontext context, const void* start, size_t bytes);
// The stream must be one that was created, in the current context.
void check(CUstream stream);
// `name` is what a fault in stand-in.conf calls the work, and `output` the word that it spoils.
// With `seconds` it is paced: events take that for its time, and a repeat of it is not done again.
void queue(CUstream stream, const std::string& name, void* output, std::function<void()> work, double seconds = 0);
// How long so many bytes take at the GPU's setting `speed.WHAT`, in GB/s; 0 if it has none.
double seconds(CUcontext context, const std::string& what, size_t bytes);
CUresult finish(CUstream stream);
CUresult finish(CUcontext context);

}  // namespace device
