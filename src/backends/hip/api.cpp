// CUDA's table of functions, filled from HIP's runtime. These are the differences that it hides:
//
// - There are no contexts. Each GPU stands for its own, and is made current in its place.
// - A failed call leaves an error for the program's next `hipGetLastError`.
// - The default stream's handle is null, since several calls crash on `hipStreamLegacy`.
// - Destroying a stream waits for it, and leaves its events dangling.
// - There are no pages; docs/hip.md says why.

#include "backends/cuda/api.hpp"

#include <algorithm>
#include <mutex>
#include <type_traits>
#include <vector>

#include <weir/error.hpp>

#include "backends/hip/runtime.hpp"
#include "core/locks.hpp"

namespace weir::detail {
namespace {

constexpr int hip_versions_per_major = 10'000'000;
constexpr int hip_versions_per_minor = 100'000;

hip_runtime load_hip_library() {
  hip_runtime hip;
  if (!hip.library.failure().empty())
    throw error("no HIP runtime is installed (" + hip.library.failure() + ")");
#define WEIR_FIND(name, result, parameters) \
  hip.library.require(hip.name, #name, "ROCm 5.2 or later is needed");
  WEIR_HIP_FUNCTIONS(WEIR_FIND)
  int version = 0;
  hip.hipRuntimeGetVersion(&version);
  hip.major = version / hip_versions_per_major;
  hip.minor = version % hip_versions_per_major / hip_versions_per_minor;
  // Earlier graphs let go of their objects while a launch is still under way.
  if (std::pair(hip.major, hip.minor) >= std::pair(6, 3)) {
    WEIR_HIP_GRAPH_FUNCTIONS(WEIR_FIND)
  }
#undef WEIR_FIND
  return hip;
}

thread_local const char* failed_hip_call = "";

template <class To, class From>
To for_hip(From value) {
  if constexpr (std::is_same_v<To, cu::stream>) {
    return value != cu::legacy_stream() ? value : nullptr;
  } else if constexpr (std::is_convertible_v<From, To>) {
    return static_cast<To>(value);
  } else {
    return reinterpret_cast<To>(value);  // NOLINT(performance-no-int-to-ptr)
  }
}

template <class... Parameters, class... Arguments>
cu::status call_hip(int (*function)(Parameters...), const char* name, Arguments... arguments) {
  const cu::status status = function(for_hip<Parameters>(arguments)...);
  if (status == cu::success) return status;
  failed_hip_call = name;
  // From ROCm 7 on, "not ready" is no error, and the last one may then be the program's own.
  if (hip_library().hipPeekAtLastError() == status) hip_library().hipGetLastError();
  return status;
}

#define WEIR_HIP(name, ...) call_hip(hip_library().name, #name, __VA_ARGS__)

std::string describe_hip_failure(cu::status status, const char* /*call*/) {
  return std::string("HIP: ") + failed_hip_call + " failed with " +
         hip_library().hipGetErrorName(status);
}

cu::context context_of_gpu(cu::ordinal gpu) {
  return cu::as_pointer<cu::context>(static_cast<cu::address>(gpu) + 1);
}

cu::ordinal gpu_of_context(cu::context context) {
  return static_cast<cu::ordinal>(cu::as_address(context) - 1);
}

/// The GPUs that were current before, the last one in the lowest bits. weir nests only a few deep.
thread_local std::uint64_t earlier_gpus = 0;
constexpr unsigned bits_for_a_gpu = 8;

/// The streams that weir is done with. Each serves again once its work is done, and they are
/// destroyed only when nothing holds their GPU.
class retired_streams {
 public:
  static retired_streams& instance() {
    static auto* const only = new retired_streams;
    return *only;
  }

  void retain(cu::ordinal gpu) {
    const std::lock_guard lock(lock_);
    gpus_.resize(std::max(gpus_.size(), static_cast<std::size_t>(gpu) + 1));
    ++at(gpu).holders;
  }

  void release(cu::ordinal gpu) {
    std::unique_lock lock(lock_);
    if (--at(gpu).holders != 0) return;
    const std::vector<cu::stream> unused = std::exchange(at(gpu).streams, {});
    lock.unlock();
    for (cu::stream each : unused) WEIR_HIP(hipStreamDestroy, each);
  }

  void add(cu::ordinal gpu, cu::stream unused) {
    const std::lock_guard lock(lock_);
    at(gpu).streams.push_back(unused);
  }

  /// Null if none is idle.
  cu::stream take(cu::ordinal gpu) {
    const std::lock_guard lock(lock_);
    std::vector<cu::stream>& all = at(gpu).streams;
    int mode = cu::relaxed_capture;
    WEIR_HIP(hipThreadExchangeStreamCaptureMode, &mode);
    const auto idle = std::ranges::find_if(
        all, [](cu::stream each) { return WEIR_HIP(hipStreamQuery, each) == cu::success; });
    WEIR_HIP(hipThreadExchangeStreamCaptureMode, &mode);
    if (idle == all.end()) return nullptr;
    cu::stream taken = *idle;
    all.erase(idle);
    return taken;
  }

 private:
  struct of_one_gpu {
    std::size_t holders = 0;
    std::vector<cu::stream> streams;
  };

  of_one_gpu& at(cu::ordinal gpu) { return gpus_.at(static_cast<std::size_t>(gpu)); }

  long_lock lock_;
  std::vector<of_one_gpu> gpus_;
};

void fill_contexts(cuda_driver& api) {
  api.cuDevicePrimaryCtxRetain = [](cu::context* primary, cu::ordinal gpu) {
    retired_streams::instance().retain(gpu);
    *primary = context_of_gpu(gpu);
    return cu::success;
  };
  api.cuDevicePrimaryCtxRelease = [](cu::ordinal gpu) {
    retired_streams::instance().release(gpu);
    return cu::success;
  };
  api.cuDevicePrimaryCtxGetState = [](cu::ordinal /*gpu*/, unsigned* /*flags*/, int* exists) {
    *exists = 1;
    return cu::success;
  };
  api.cuCtxGetId = [](cu::context context, unsigned long long* id) {
    *id = cu::as_address(context);
    return cu::success;
  };
  api.cuCtxGetCurrent = [](cu::context* current) {
    cu::ordinal gpu = 0;
    const cu::status status = WEIR_HIP(hipGetDevice, &gpu);
    *current = context_of_gpu(gpu);
    return status;
  };
  api.cuCtxPushCurrent = [](cu::context wanted) {
    cu::ordinal before = 0;
    cu::status status = WEIR_HIP(hipGetDevice, &before);
    if (status == cu::success) status = WEIR_HIP(hipSetDevice, gpu_of_context(wanted));
    if (status == cu::success)
      earlier_gpus = earlier_gpus << bits_for_a_gpu | static_cast<unsigned>(before);
    return status;
  };
  api.cuCtxPopCurrent = [](cu::context* /*popped*/) {
    const auto before = static_cast<cu::ordinal>(earlier_gpus % (1U << bits_for_a_gpu));
    earlier_gpus >>= bits_for_a_gpu;
    return WEIR_HIP(hipSetDevice, before);
  };
  api.cuCtxSynchronize = [] {
    return call_hip(hip_library().hipDeviceSynchronize, "hipDeviceSynchronize");
  };
}

void fill_streams(cuda_driver& api) {
  api.cuStreamCreate = [](cu::stream* made, unsigned flags) {
    cu::ordinal gpu = 0;
    if (const cu::status status = WEIR_HIP(hipGetDevice, &gpu)) return status;
    *made = retired_streams::instance().take(gpu);
    return *made != nullptr ? cu::success : WEIR_HIP(hipStreamCreateWithFlags, made, flags);
  };
  api.cuStreamDestroy = [](cu::stream unused) {
    retired_streams::instance().add(hip_library().hipGetStreamDeviceId(unused), unused);
    return cu::success;
  };
  api.cuStreamGetCtx = [](cu::stream handle, cu::context* its) {
    const cu::ordinal gpu = hip_library().hipGetStreamDeviceId(handle);
    *its = context_of_gpu(gpu);
    failed_hip_call = "hipGetStreamDeviceId";
    return gpu >= 0 ? cu::success : cu::invalid_handle;
  };
  api.cuMemcpyAsync = [](cu::address to, cu::address from, std::size_t bytes, cu::stream on) {
    return WEIR_HIP(hipMemcpyAsync, to, from, bytes, hip_abi::any_direction, on);
  };
  api.cuMemcpyPeerAsync = [](cu::address to, cu::context there, cu::address from, cu::context here,
                             std::size_t bytes, cu::stream on) {
    return WEIR_HIP(hipMemcpyPeerAsync, to, gpu_of_context(there), from, gpu_of_context(here),
                    bytes, on);
  };
  api.cuStreamWaitValue32 = [](cu::stream on, cu::address word, std::uint32_t value,
                               unsigned comparison) {
    return WEIR_HIP(hipStreamWaitValue32, on, word, value, comparison, ~std::uint32_t{0});
  };
}

cu::status hip_attribute(int* value, int which, cu::ordinal gpu) {
  switch (which) {
#define WEIR_SAME(name) \
  case cu::name:        \
    return WEIR_HIP(hipDeviceGetAttribute, value, hip_abi::name, gpu);
    WEIR_SAME(shares_managed_memory)
    WEIR_SAME(integrated)
    WEIR_SAME(threads_per_multiprocessor)
    WEIR_SAME(multiprocessors)
    WEIR_SAME(warp_lanes)
    WEIR_SAME(shared_bytes_per_multiprocessor)
#undef WEIR_SAME
    default:
      *value = which == cu::registers_host_memory ? 1 : 0;
      return cu::success;
  }
}

#define WEIR_FORWARD(ours, theirs) \
  api.ours = [](auto... arguments) -> cu::status { return WEIR_HIP(theirs, arguments...); }

void fill_the_alike(cuda_driver& api) {
  WEIR_FORWARD(cuDeviceGetCount, hipGetDeviceCount);
  WEIR_FORWARD(cuDeviceGet, hipDeviceGet);
  WEIR_FORWARD(cuDeviceGetName, hipDeviceGetName);
  WEIR_FORWARD(cuDeviceGetPCIBusId, hipDeviceGetPCIBusId);
  WEIR_FORWARD(cuDeviceTotalMem, hipDeviceTotalMem);
  WEIR_FORWARD(cuCtxGetDevice, hipGetDevice);
  WEIR_FORWARD(cuThreadExchangeStreamCaptureMode, hipThreadExchangeStreamCaptureMode);
  WEIR_FORWARD(cuMemGetInfo, hipMemGetInfo);
  WEIR_FORWARD(cuMemAlloc, hipMalloc);
  WEIR_FORWARD(cuMemAllocManaged, hipMallocManaged);
  WEIR_FORWARD(cuMemFree, hipFree);
  WEIR_FORWARD(cuMemHostAlloc, hipHostMalloc);
  WEIR_FORWARD(cuMemHostGetDevicePointer, hipHostGetDevicePointer);
  WEIR_FORWARD(cuMemHostRegister, hipHostRegister);
  WEIR_FORWARD(cuMemHostUnregister, hipHostUnregister);
  WEIR_FORWARD(cuMemFreeHost, hipHostFree);
  WEIR_FORWARD(cuPointerGetAttribute, hipPointerGetAttribute);
  WEIR_FORWARD(cuMemsetD8Async, hipMemsetD8Async);
  WEIR_FORWARD(cuStreamSynchronize, hipStreamSynchronize);
  WEIR_FORWARD(cuStreamIsCapturing, hipStreamIsCapturing);
  WEIR_FORWARD(cuStreamGetCaptureInfo, hipStreamGetCaptureInfo_v2);
  WEIR_FORWARD(cuStreamWaitEvent, hipStreamWaitEvent);
  WEIR_FORWARD(cuEventCreate, hipEventCreateWithFlags);
  WEIR_FORWARD(cuEventDestroy, hipEventDestroy);
  WEIR_FORWARD(cuEventRecord, hipEventRecord);
  WEIR_FORWARD(cuEventQuery, hipEventQuery);
  WEIR_FORWARD(cuEventSynchronize, hipEventSynchronize);
  WEIR_FORWARD(cuModuleUnload, hipModuleUnload);
  WEIR_FORWARD(cuModuleGetFunction, hipModuleGetFunction);
  WEIR_FORWARD(cuFuncGetAttribute, hipFuncGetAttribute);
  WEIR_FORWARD(cuLaunchKernel, hipModuleLaunchKernel);
  if (hip_library().hipUserObjectCreate == nullptr) return;
  WEIR_FORWARD(cuUserObjectCreate, hipUserObjectCreate);
  WEIR_FORWARD(cuUserObjectRelease, hipUserObjectRelease);
  WEIR_FORWARD(cuGraphRetainUserObject, hipGraphRetainUserObject);
}

#undef WEIR_FORWARD

cuda_driver load_hip() {
  cuda_driver api;
  api.backend = backend_kind::hip;
  api.name = "hip";
  api.describe = describe_hip_failure;
  api.events_read_their_stream = true;
  api.events_spoil_captures = hip_library().major >= 7;
  api.stacks_are_estimated = true;
  fill_contexts(api);
  fill_streams(api);
  fill_the_alike(api);
  api.cuDeviceGetAttribute = hip_attribute;
  api.cuModuleLoadDataEx = [](cu::image* loaded, const void* image, unsigned /*count*/,
                              int* /*options*/, void** /*values*/) {
    return WEIR_HIP(hipModuleLoadData, loaded, image);
  };
  const cu::status status = WEIR_HIP(hipInit, 0U);
  // ROCm 5 and 6 call that an invalid device.
  if (status == hip_abi::no_device || status == cu::invalid_device)
    throw error("the HIP runtime reports no device");
  api.check(status, "hipInit");
  watch_for_exit();
  return api;
}

#undef WEIR_HIP

}  // namespace

const hip_runtime& hip_library() {
  static const auto* const loaded = new hip_runtime(load_hip_library());
  return *loaded;
}

const cuda_driver& hip_api() {
  use_driver(backend_kind::hip);
  static const cuda_driver api = load_hip();
  return api;
}

}  // namespace weir::detail
