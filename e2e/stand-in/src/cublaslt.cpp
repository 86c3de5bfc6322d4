// libcublasLt. With `real_cublaslt` set, NVIDIA's library is also given every descriptor, and its refusals stand.
#include <cublasLt.h>

#include "device.h"
#include "numbers.h"

enum Algorithm { SLOW = 1, REFUSED, FAST };

struct cublasLtContext {
  CUcontext context;
};

struct Layout {
  cudaDataType type;
  uint64_t side;
  cublasLtMatrixLayout_t real = nullptr;
};

struct Operation {
  cublasComputeType_t compute;
  int32_t transpose_a = CUBLAS_OP_N;
  cublasLtMatmulDesc_t real = nullptr;
};

struct Preference {
  uint64_t workspace = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  cublasLtMatmulPreference_t real = nullptr;
};

static void* real_function(const char* name) {
  if (node::text("real_cublaslt").empty()) return nullptr;
  static void* library = dlopen(node::text("real_cublaslt").c_str(), RTLD_NOW | RTLD_DEEPBIND);
  RULE(library && dlsym(library, name), "NVIDIA's cuBLASLt loads, and has the function");
  return dlsym(library, name);
}

#define REAL(function, ...) (real_function(#function) ? ((decltype(&function))real_function(#function))(__VA_ARGS__) : CUBLAS_STATUS_SUCCESS)

size_t cublasLtGetVersion() {
  void* real = real_function("cublasLtGetVersion");
  return real ? ((size_t(*)())real)() : 0;
}

const char* cublasLtGetStatusName(cublasStatus_t status) {
  return status == CUBLAS_STATUS_NOT_SUPPORTED ? "CUBLAS_STATUS_NOT_SUPPORTED" : "CUBLAS_STATUS_INVALID_VALUE";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return *handle = new cublasLtContext{device::current()}, CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  RULE(handle->context == device::current(), "the handle's context is current");
  return delete handle, CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* made, cudaDataType type, uint64_t rows, uint64_t columns, int64_t leading) {
  RULE(rows == columns && (int64_t)rows == leading && rows % 16 == 0, "matrices are square and dense, in multiples of 16");
  auto layout = new Layout{type, rows};
  *made = (cublasLtMatrixLayout_t)layout;
  return REAL(cublasLtMatrixLayoutCreate, &layout->real, type, rows, columns, leading);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* made, cublasComputeType_t compute, cudaDataType_t scale) {
  RULE(scale == CUDA_R_32F, "the scalars are floats");
  auto operation = new Operation{compute};
  *made = (cublasLtMatmulDesc_t)operation;
  return REAL(cublasLtMatmulDescCreate, &operation->real, compute, scale);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* made) {
  auto preference = new Preference;
  *made = (cublasLtMatmulPreference_t)preference;
  return REAL(cublasLtMatmulPreferenceCreate, &preference->real);
}

#define DESTROY(function, Handle, Type)                             \
  cublasStatus_t function(Handle handle) {                          \
    cublasStatus_t status = REAL(function, ((Type*)handle)->real);  \
    return delete (Type*)handle, status;                            \
  }
DESTROY(cublasLtMatrixLayoutDestroy, cublasLtMatrixLayout_t, Layout)
DESTROY(cublasLtMatmulDescDestroy, cublasLtMatmulDesc_t, Operation)
DESTROY(cublasLtMatmulPreferenceDestroy, cublasLtMatmulPreference_t, Preference)

template <typename T>
static void set(T& field, const void* value, size_t bytes) {
  RULE(bytes == sizeof field, "the value has the attribute's size");
  field = *(const T*)value;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t attribute, const void* value, size_t bytes) {
  auto operation = (Operation*)handle;
  RULE(attribute == CUBLASLT_MATMUL_DESC_TRANSA, "the attribute is known");
  set(operation->transpose_a, value, bytes);
  return REAL(cublasLtMatmulDescSetAttribute, operation->real, attribute, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle, cublasLtMatmulPreferenceAttributes_t attribute, const void* value, size_t bytes) {
  auto preference = (Preference*)handle;
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) set(preference->workspace, value, bytes);
  else if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) set(preference->reductions, value, bytes);
  else RULE(false, "the attribute is known");
  return REAL(cublasLtMatmulPreferenceSetAttribute, preference->real, attribute, value, bytes);
}

// The combinations in cuBLASLt's manual that sum in fp32, and the first GPUs that have them.
static bool is_supported(const Operation& operation, const Layout& input, const Layout& output) {
  int capability = node::number("capability", 90);
  if (operation.transpose_a != CUBLAS_OP_T || input.side != output.side) return false;
  if (operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32) return input.type == CUDA_R_32F && output.type == CUDA_R_32F && capability >= 80;
  if (operation.compute != CUBLAS_COMPUTE_32F) return false;
  if (input.type == CUDA_R_8F_E4M3) return output.type == CUDA_R_16BF && capability >= 89;
  return input.type == output.type && (input.type == CUDA_R_32F || input.type == CUDA_R_16F || (input.type == CUDA_R_16BF && capability >= 80));
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
                                              cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preferred, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int* count) {
  auto preference = (Preference*)preferred;
  RULE(handle->context == device::current() && a == b && c == d && wanted >= FAST, "the context is current, and the layouts pair up");
  RULE(preference->reductions == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, "no partial sum is kept in the output's type");
  if (!is_supported(*(Operation*)operation, *(Layout*)a, *(Layout*)d)) return CUBLAS_STATUS_NOT_SUPPORTED;
  *count = 0;
  for (uint64_t algorithm : {SLOW, REFUSED, FAST}) {
    results[(*count)++] = {{{algorithm, preference->workspace}}, preference->workspace, CUBLAS_STATUS_SUCCESS, 1, {}};
  }
  return CUBLAS_STATUS_SUCCESS;
}

static std::vector<float> multiply(const std::vector<float>& a, const std::vector<float>& b, size_t side) {
  std::vector<float> product(side * side);
  for (size_t at = 0; at < product.size(); at++) {
    const float *row = &a[at % side * side], *column = &b[at / side * side];
    float sums[16] = {};
    for (size_t inner = 0; inner < side; inner += 16)
#pragma GCC unroll 16
      for (size_t lane = 0; lane < 16; lane++) sums[lane] += row[inner + lane] * column[inner + lane];
    for (float sum : sums) product[at] += sum;
  }
  return product;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  device::check(stream);
  Layout input = *(Layout*)a_layout, output = *(Layout*)d_layout;
  size_t count = input.side * input.side;
  auto holds = [&](const void* start, size_t bytes) { return (uintptr_t)start % 256 == 0 && device::owns(handle->context, start, bytes); };
  RULE(handle->context == stream->context && a_layout == b_layout && c_layout == d_layout && c == d, "the handles belong together");
  RULE(is_supported(*(Operation*)operation, input, output) && *(float*)alpha == 1 && *(float*)beta == 0, "it is a plain product");
  RULE(holds(a, count * numbers::bytes(input.type)) && holds(b, count * numbers::bytes(input.type)) &&
           holds(d, count * numbers::bytes(output.type)), "the matrices are aligned and in bounds");
  RULE(algorithm && workspace_bytes >= algorithm->data[1] && holds(workspace, workspace_bytes), "it was planned, and has its workspace");
  uint64_t chosen = algorithm->data[0];
  if (chosen == REFUSED) return CUBLAS_STATUS_NOT_SUPPORTED;
  double seconds = (chosen == SLOW ? 2 : 1) * 2.0 * count * input.side / node::number(stream->context->gpu, "speed.gemm", 0.01) / 1e12;
  device::queue(stream, "gemm", d, [=] {
    numbers::store(output.type, d, multiply(numbers::load(input.type, a, count), numbers::load(input.type, b, count), input.side));
  }, seconds);
  return CUBLAS_STATUS_SUCCESS;
}
