// What the runtime, cuBLAS and cuDNN would compute is left out. They describe an H100, so that
// PyTorch chooses the kernels and workspaces that it would there.

#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "standin/machine.hpp"

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* found, int gpu) {
  int count = 0;
  if (const cudaError_t failure = cudaGetDeviceCount(&count)) return failure;
  *found = {};
  cuDeviceGetName(found->name, sizeof(found->name), gpu);
  cuDeviceTotalMem(&found->totalGlobalMem, gpu);
  found->major = 9;
  found->multiProcessorCount = 132;
  found->warpSize = 32;
  found->maxBlocksPerMultiProcessor = 32;
  found->maxThreadsPerMultiProcessor = weir::standin::threads_per_multiprocessor;
  found->maxThreadsPerBlock = 1024;
  for (int axis = 0; axis < 3; ++axis) {
    found->maxThreadsDim[axis] = axis < 2 ? 1024 : 64;
    found->maxGridSize[axis] = axis == 0 ? INT32_MAX : UINT16_MAX;
  }
  found->regsPerMultiprocessor = found->regsPerBlock = 1 << 16;
  found->sharedMemPerMultiprocessor = std::size_t{228} << 10;
  found->sharedMemPerBlockOptin = std::size_t{227} << 10;
  found->sharedMemPerBlock = std::size_t{48} << 10;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int gpu) {
  cudaDeviceProp all{};
  const cudaError_t result = cudaGetDeviceProperties(&all, gpu);
  const std::map<cudaDeviceAttr, std::size_t> known{
      {cudaDevAttrComputeCapabilityMajor, all.major},
      {cudaDevAttrMultiProcessorCount, all.multiProcessorCount},
      {cudaDevAttrMaxThreadsPerBlock, all.maxThreadsPerBlock},
      {cudaDevAttrMaxThreadsPerMultiProcessor, all.maxThreadsPerMultiProcessor},
      {cudaDevAttrWarpSize, all.warpSize},
      {cudaDevAttrMaxGridDimX, all.maxGridSize[0]},
      {cudaDevAttrMaxSharedMemoryPerBlock, all.sharedMemPerBlock},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, all.sharedMemPerBlockOptin}};
  *value = known.contains(attribute) ? static_cast<int>(known.at(attribute)) : 0;
  return result;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -3;
  return cudaSuccess;
}

cudaError_t cudaStreamGetPriority(cudaStream_t /*stream*/, int* priority) {
  *priority = 0;
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* found, const void* /*kernel*/) {
  *found = {};
  found->binaryVersion = found->ptxVersion = 90;
  found->maxThreadsPerBlock = 1024;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                   const void* /*kernel*/,
                                                                   int /*threads*/,
                                                                   std::size_t /*shared*/,
                                                                   unsigned /*flags*/) {
  *blocks = 1;
  return cudaSuccess;
}

// Every library's code for success is 0.
extern "C" {

int weir_do_nothing() {
  return 0;
}

int weir_make_handle(void** made) {
  static char any;
  *made = &any;
  return 0;
}

int weir_give_zero(void* /*handle*/, int* value) {
  *value = 0;
  return 0;
}
}

// The toolkit declares some of these names with other parameters, so only the linker is told.
#define ANSWERED_BY(function, name) asm(".globl " #name "\n.set " #name ", weir_" #function)

ANSWERED_BY(do_nothing, __cudaGetKernel);
ANSWERED_BY(do_nothing, __cudaLaunchKernel);
ANSWERED_BY(do_nothing, cudaLaunchKernel);
ANSWERED_BY(do_nothing, cudaLaunchKernelExC);
ANSWERED_BY(do_nothing, cudaFuncSetAttribute);

ANSWERED_BY(make_handle, cublasCreate_v2);
ANSWERED_BY(give_zero, cublasGetMathMode);
ANSWERED_BY(give_zero, cublasGetPointerMode_v2);
ANSWERED_BY(do_nothing, cublasDestroy_v2);
ANSWERED_BY(do_nothing, cublasGemmEx);
ANSWERED_BY(do_nothing, cublasGemmStridedBatchedEx);
ANSWERED_BY(do_nothing, cublasLtMatmul);
ANSWERED_BY(do_nothing, cublasSdot_v2);
ANSWERED_BY(do_nothing, cublasSetMathMode);
ANSWERED_BY(do_nothing, cublasSetPointerMode_v2);
ANSWERED_BY(do_nothing, cublasSetStream_v2);
ANSWERED_BY(do_nothing, cublasSetWorkspace_v2);
ANSWERED_BY(do_nothing, cublasSgemmEx);
ANSWERED_BY(do_nothing, cublasSgemmStridedBatched);
ANSWERED_BY(do_nothing, cublasSgemm_v2);
ANSWERED_BY(do_nothing, cublasSgemv_v2);

ANSWERED_BY(make_handle, cudnnCreate);
ANSWERED_BY(do_nothing, cudnnBackendDestroyDescriptor);
ANSWERED_BY(do_nothing, cudnnBackendExecute);
ANSWERED_BY(do_nothing, cudnnBackendFinalize);
ANSWERED_BY(do_nothing, cudnnBackendSetAttribute);
ANSWERED_BY(do_nothing, cudnnSetStream);

// NOLINTBEGIN(readability-identifier-naming): the libraries' names
extern "C" {

int cublasLtMatmulAlgoGetHeuristic(void* /*handle*/, void* /*operation*/, void* /*a*/, void* /*b*/,
                                   void* /*c*/, void* /*d*/, void* /*preference*/, int /*asked*/,
                                   void* /*results*/, int* found) {
  *found = 1;
  return 0;
}

int cudnnGetStream(void* /*handle*/, cudaStream_t* stream) {
  *stream = nullptr;
  return 0;
}

int cudnnBackendCreateDescriptor(int /*type*/, void** made) {
  return weir_make_handle(made);
}

/// Each convolution has one engine, whose workspace has WEIR_STANDIN_WORKSPACE bytes.
int cudnnBackendGetAttribute(void* /*descriptor*/, int name, int type, std::int64_t room,
                             std::int64_t* count, void* values) {
  constexpr int integer = 3;
  constexpr int descriptor = 15;
  constexpr int heuristic_results = 202;
  constexpr int engine_workspace = 304;
  constexpr int plan_workspace = 402;
  const bool is_single = room == 1 && (type == integer || type == descriptor);
  if (count != nullptr) *count = is_single || name == heuristic_results ? 1 : 0;
  if (type != integer || room == 0) return 0;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): tests set it before they start threads
  const char* const bytes = std::getenv("WEIR_STANDIN_WORKSPACE");
  const bool asks = bytes != nullptr && (name == engine_workspace || name == plan_workspace);
  *static_cast<std::int64_t*>(values) = asks ? std::stoll(bytes) : 0;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
