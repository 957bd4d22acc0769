// The drivers with CUDA's interface, opened at run time so that no program needs one to start.
// backends/hip fills the same table from HIP's runtime.
#pragma once

#include <string>

#include "backends/cuda/abi.hpp"
#include "device/backend_kind.hpp"
#include "os/process_exit.hpp"

namespace weir::detail {

struct cuda_driver : cu::functions {
  backend_kind backend = backend_kind::cuda;
  const char* name = "cuda";
  /// A failed call, in the driver's own words.
  std::string (*describe)(cu::status status, const char* call) = nullptr;

  // How HIP differs, beyond what its table hides. Functions that it lacks are null.

  /// Asking about an event reads the stream that it was recorded on, which must therefore exist
  /// and must not be captured.
  bool events_read_their_stream = false;
  /// Asking about any event, or waiting for one, spoils every capture in the process, whatever the
  /// thread's mode. ROCm did so from 7.0 until February 2026.
  bool events_spoil_captures = false;
  /// Nothing reserves stacks ahead of a launch, or tells what they take.
  bool stacks_are_estimated = false;

  /// Throws `weir::error` naming the call and the code, unless that is success.
  void check(cu::status status, const char* call) const {
    if (status != cu::success) fail(status, call);
  }
  /// As `check`, but false for a lack of memory.
  [[nodiscard]] bool got_memory(cu::status status, const char* call) const {
    if (status != cu::no_memory) check(status, call);
    return status == cu::success;
  }
  [[nodiscard]] int attribute(cu::ordinal gpu, int which) const;
  /// The context whose memory and events a stream works with: the primary one, if its own is green.
  [[nodiscard]] cu::context context_of(cu::stream handle) const;

 private:
  [[noreturn]] void fail(cu::status status, const char* call) const;
};

// These start the driver. They throw `weir::error` with the reason if there is none that works.
const cuda_driver& cuda_api();
const cuda_driver& hip_api();

/// A context, and whose it is.
class cuda_context {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): a bare handle is CUDA's
  cuda_context(cu::context handle, const cuda_driver& driver = cuda_api())
      : handle_(handle), driver_(&driver) {}

  [[nodiscard]] cu::context handle() const { return handle_; }
  /// Throws `weir::error` in the child of a fork.
  [[nodiscard]] const cuda_driver& api() const {
    use_driver(driver_->backend);
    return *driver_;
  }
  [[nodiscard]] bool is_gone() const noexcept { return driver_is_gone(driver_->backend); }

 private:
  cu::context handle_;
  const cuda_driver* driver_;
};

/// Makes a context current for a while, and then puts back the program's.
class in_context {
 public:
  explicit in_context(const cuda_context& wanted);
  in_context(const in_context&) = delete;
  in_context& operator=(const in_context&) = delete;
  ~in_context();

  [[nodiscard]] const cuda_driver& api() const { return api_; }

 private:
  const cuda_driver& api_;
  bool pushed_ = false;
};

/// The same, for allocating, freeing, polling and waiting. By default each of those would spoil a
/// graph capture anywhere in the process, though weir's have nothing to do with it.
class beside_captures : public in_context {
 public:
  explicit beside_captures(const cuda_context& wanted);
  beside_captures(const beside_captures&) = delete;
  beside_captures& operator=(const beside_captures&) = delete;
  ~beside_captures();

 private:
  int other_mode_ = cu::relaxed_capture;
};

/// For destructors: runs `release` in the context, unless the driver is gone or the context has
/// failed, which takes all its objects with it.
template <class Release>
void cuda_release(const cuda_context& owner, Release release) noexcept {
  if (owner.is_gone()) return;
  try {
    const beside_captures scope(owner);
    release();
  } catch (const std::exception&) {
    // There is nobody to tell.
  }
}

}  // namespace weir::detail
