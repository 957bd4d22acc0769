#include "backends/cuda/api.hpp"

#include <string>

#include <weir/error.hpp>

#include "os/library.hpp"

namespace weir::detail {
namespace {

constexpr const char* cuda_library = "libcuda.so.1";

std::string describe(const cu::functions& api, cu::status status) {
  const char* name = nullptr;
  const char* text = nullptr;
  if (api.cuGetErrorName(status, &name) != cu::success ||
      api.cuGetErrorString(status, &text) != cu::success) {
    return "error " + std::to_string(status);
  }
  return std::string(name) + " (" + text + ")";
}

void* find(cu::get_proc_address* lookup, const char* name, int version) {
  void* symbol = nullptr;
  const cu::status status = lookup(name, &symbol, version, cu::legacy_stream_symbols, nullptr);
  if (status == cu::stub_library) {
    throw error(std::string(cuda_library) + " is the toolkit's stub, and not a driver");
  }
  if (status != cu::success || symbol == nullptr) {
    throw error(std::string("the CUDA driver has no ") + name + "; one for CUDA 12 is needed");
  }
  return symbol;
}

cu::functions load_cuda() {
  const shared_library library(cuda_library);
  if (!library.failure().empty())
    throw error("no CUDA driver is installed (" + library.failure() + ")");
  auto* const lookup = reinterpret_cast<cu::get_proc_address*>(library.find("cuGetProcAddress_v2"));
  if (lookup == nullptr) throw error("the CUDA driver is too old; one for CUDA 12 is needed");

  cu::functions api;
#define WEIR_FIND(name, version, parameters) \
  api.name = reinterpret_cast<decltype(api.name)>(find(lookup, #name, version));
  WEIR_CUDA_FUNCTIONS(WEIR_FIND)
#undef WEIR_FIND
  // A driver answers a version that it does not know yet with an error, or with an older function.
  void* newer = nullptr;
  lookup("cuStreamGetCtx", &newer, 12050, cu::legacy_stream_symbols, nullptr);
  if (newer != reinterpret_cast<void*>(api.cuStreamGetCtx))
    api.cuStreamGetCtx_v2 = reinterpret_cast<cu::get_stream_contexts*>(newer);
  if (const cu::status status = api.cuInit(0); status != cu::success) {
    throw error("the CUDA driver did not start: " + describe(api, status));
  }
  watch_for_exit();
  return api;
}

}  // namespace

const cu::functions& cuda_api() {
  use_driver(backend_kind::cuda);
  static const cu::functions api = load_cuda();
  return api;
}

void cuda_fail(cu::status status, const char* call) {
  throw error(std::string("CUDA: ") + call + " failed with " + describe(cuda_api(), status));
}

int cuda_attribute(cu::ordinal gpu, int attribute) {
  int value = 0;
  cuda_check(cuda_api().cuDeviceGetAttribute(&value, attribute, gpu), "cuDeviceGetAttribute");
  return value;
}

cu::context cuda_context_of(cu::stream handle) {
  const cu::functions& api = cuda_api();
  cu::context its = nullptr;
  CUgreenCtx_st* green = nullptr;
  cuda_check(api.cuStreamGetCtx_v2 != nullptr ? api.cuStreamGetCtx_v2(handle, &its, &green)
                                              : api.cuStreamGetCtx(handle, &its),
             "cuStreamGetCtx");
  return its;
}

in_context::in_context(cu::context wanted) {
  cu::context current = nullptr;
  cuda_check(cuda_api().cuCtxGetCurrent(&current), "cuCtxGetCurrent");
  if (current == wanted) return;
  cuda_check(cuda_api().cuCtxPushCurrent(wanted), "cuCtxPushCurrent");
  pushed_ = true;
}

// NOLINTNEXTLINE(bugprone-exception-escape): the driver is loaded by now
in_context::~in_context() {
  cu::context popped = nullptr;
  if (pushed_) cuda_api().cuCtxPopCurrent(&popped);
}

beside_captures::beside_captures(cu::context wanted) : current_(wanted) {
  cuda_check(cuda_api().cuThreadExchangeStreamCaptureMode(&other_mode_),
             "cuThreadExchangeStreamCaptureMode");
}

// NOLINTNEXTLINE(bugprone-exception-escape): the driver is loaded by now
beside_captures::~beside_captures() {
  cuda_api().cuThreadExchangeStreamCaptureMode(&other_mode_);
}

}  // namespace weir::detail
