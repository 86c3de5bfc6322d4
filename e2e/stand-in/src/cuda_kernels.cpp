// libcuda: modules and launches. The agent's own kernel source runs here, one thread after another.
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "device.h"

#define __global__
#define __device__
struct alignas(16) uint4 { unsigned x, y, z, w; };
static thread_local struct { unsigned x; } blockIdx, blockDim, threadIdx, gridDim;
static unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
static void atomicAdd(unsigned long long* sum, unsigned long long amount) { *sum += amount; }
#define cospif(half_turns) cosf((float)M_PI * (half_turns))
#define sinpif(half_turns) sinf((float)M_PI * (half_turns))

#pragma GCC visibility push(hidden)
#pragma GCC diagnostic ignored "-Wmissing-declarations"
#include "kernels.cu"
#pragma GCC visibility pop
#pragma GCC diagnostic error "-Wmissing-declarations"

using Arguments = std::vector<u64>;

struct Parameter {
  // 0 for a number.
  size_t alignment;
  bool is_written;
};

struct Source {
  std::vector<Parameter> parameters;
  void (*run)(const Arguments&, unsigned grid, unsigned block);
};

template <typename T>
static Parameter parameter() {
  static_assert(sizeof(T) == sizeof(u64), "the agent packs every argument in eight bytes");
  using Target = std::remove_pointer_t<T>;
  return {std::is_pointer_v<T> ? alignof(Target) : 0, std::is_pointer_v<T> && !std::is_const_v<Target>};
}

template <auto kernel, typename... Types, size_t... at>
static void run_grid(const Arguments& arguments, unsigned grid, unsigned block, std::index_sequence<at...>) {
  gridDim.x = grid, blockDim.x = block;
  for (blockIdx.x = 0; blockIdx.x < grid; blockIdx.x++)
    for (threadIdx.x = 0; threadIdx.x < block; threadIdx.x++) kernel((Types)arguments[at]...);
}

template <auto kernel, typename... Types>
static Source source(void (*)(Types...)) {
  return {{parameter<Types>()...}, [](const Arguments& arguments, unsigned grid, unsigned block) {
            run_grid<kernel, Types...>(arguments, grid, block, std::index_sequence_for<Types...>());
          }};
}

#define SOURCE(kernel) {#kernel, source<kernel>(kernel)}
static const std::map<std::string, Source> SOURCES = {
    SOURCE(fill),    SOURCE(compare), SOURCE(drain),       SOURCE(copy1),      SOURCE(copy2),
    SOURCE(copy4),   SOURCE(advance), SOURCE(task),        SOURCE(advect),     SOURCE(path_integral),
    SOURCE(fourier), SOURCE(fill_matrix), SOURCE(fill_share), SOURCE(compare_share)};

struct CUmod_st {
  CUcontext context;
  std::string ptx;
};

struct CUfunc_st {
  CUcontext context;
  std::string name;
  const Source* source;
};

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  RULE(strstr((const char*)image, "\n.version 8.0\n"), "the PTX is of CUDA 12.0, which every supported driver loads");
  return *module = new CUmod_st{device::current(), (const char*)image}, CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  size_t entry = module->ptx.find(".entry " + std::string(name) + "(");
  if (entry == std::string::npos) return CUDA_ERROR_NOT_FOUND;
  RULE(SOURCES.count(name), "the kernel is in SOURCES");
  size_t declared = 0, end = module->ptx.find(')', entry);
  while ((entry = module->ptx.find(".param .u64", entry + 1)) < end) declared++;
  RULE(declared == SOURCES.at(name).parameters.size(), "the PTX and the source agree on the parameters");
  // The ways to copy share a name, since which of them is chosen depends on timing.
  *function = new CUfunc_st{module->context, strncmp(name, "copy", 4) ? name : "copy", &SOURCES.at(name)};
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid, unsigned grid_y, unsigned grid_z, unsigned block, unsigned block_y,
                        unsigned block_z, unsigned shared_bytes, CUstream stream, void** list, void** extra) {
  device::check(stream);
  RULE(function->context == stream->context, "the function is of the stream's context");
  RULE(grid > 0 && grid < 1u << 31 && block > 0 && block <= 1024, "the grid and the block are within limits");
  RULE(grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1 && shared_bytes == 0, "the launch is one-dimensional");
  RULE(!list && extra && extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE &&
           extra[4] == CU_LAUNCH_PARAM_END, "the arguments come packed, with their size");
  const Source* source = function->source;
  RULE(*(size_t*)extra[3] == source->parameters.size() * sizeof(u64), "there is one argument for each parameter");
  Arguments arguments((u64*)extra[1], (u64*)extra[1] + source->parameters.size());
  void* output = nullptr;
  for (size_t at = 0; at < arguments.size(); at++) {
    auto [alignment, is_written] = source->parameters[at];
    RULE(device::owns(stream->context, (void*)arguments[at], 1) == (alignment > 0), "pointers, and only they, are to its memory");
    RULE(!alignment || arguments[at] % alignment == 0, "pointers are aligned");
    if (is_written && !output) output = (void*)arguments[at];
  }
  double seconds = function->name == "copy" ? device::seconds(stream->context, "memory", 2 * sizeof(uint4) * arguments[2]) : 0;
  device::queue(stream, function->name, output, [=] { source->run(arguments, grid, block); }, seconds);
  return CUDA_SUCCESS;
}
