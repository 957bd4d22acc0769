// The CUDA driver, opened at run time so that no program needs one to start.
#pragma once

#include "backends/cuda/abi.hpp"
#include "device/backend_kind.hpp"
#include "os/process_exit.hpp"

namespace weir::detail {

/// Starts the driver. Throws `weir::error` with the reason if there is none that works.
const cu::functions& cuda_api();

[[noreturn]] void cuda_fail(cu::status status, const char* call);

/// Throws `weir::error` naming the call and the code, unless that is success.
inline void cuda_check(cu::status status, const char* call) {
  if (status != cu::success) cuda_fail(status, call);
}

/// As `cuda_check`, but false for a lack of memory.
[[nodiscard]] inline bool cuda_got_memory(cu::status status, const char* call) {
  if (status != cu::no_memory) cuda_check(status, call);
  return status == cu::success;
}

[[nodiscard]] int cuda_attribute(cu::ordinal gpu, int attribute);

/// The context whose memory and events a stream works with: the primary one, if its own is green.
[[nodiscard]] cu::context cuda_context_of(cu::stream handle);

/// Makes a context current for a while, and then puts back the program's.
class in_context {
 public:
  explicit in_context(cu::context wanted);
  in_context(const in_context&) = delete;
  in_context& operator=(const in_context&) = delete;
  ~in_context();

 private:
  bool pushed_ = false;
};

/// The same, for allocating, freeing, polling and waiting. By default each of those would spoil a
/// graph capture anywhere in the process, though weir's have nothing to do with it.
class beside_captures {
 public:
  explicit beside_captures(cu::context wanted);
  beside_captures(const beside_captures&) = delete;
  beside_captures& operator=(const beside_captures&) = delete;
  ~beside_captures();

 private:
  in_context current_;
  int other_mode_ = cu::relaxed_capture;
};

/// For destructors: runs `release` in the context, unless the driver is gone or the context has
/// failed, which takes all its objects with it.
template <class Release>
void cuda_release(cu::context owner, Release release) noexcept {
  if (driver_is_gone(backend_kind::cuda)) return;
  try {
    const beside_captures scope(owner);
    release();
  } catch (const std::exception&) {
    // There is nobody to tell.
  }
}

}  // namespace weir::detail
