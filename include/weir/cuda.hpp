// The `cuda` back end's native side. It needs no CUDA header: `CUstream` and `cudaStream_t` are
// both `CUstream_st*`. Each function throws `weir::invalid_argument` if it is given a device,
// stream or memory of another back end. None changes which context is current.
//
// A copy to or from memory that is not pinned may block until the stream gets there. After a
// kernel's fault, every call that reaches the driver throws. Managed memory is refused where the
// host may not touch it while kernels run, as under WSL. A stream of a green context is adopted on
// the device of its GPU's primary context.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include <weir/api.h>
#include <weir/device.hpp>
#include <weir/graph_memory.hpp>
#include <weir/span.hpp>
#include <weir/stream.hpp>

struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUmod_st;
struct CUstream_st;

namespace weir::detail {
enum class backend_kind;
}

namespace weir::cuda {

// These handles stay weir's: they are valid while the object they came from is.
[[nodiscard]] WEIR_API CUctx_st* context(const device& owner);
[[nodiscard]] WEIR_API CUstream_st* native(const stream& on);
/// The address that kernels use, for any kind but `memory::host`; null for an empty buffer.
[[nodiscard]] WEIR_API void* pointer(span memory);

/// A GPU's primary context gives the same device as `weir::open`. Any other must outlive all that
/// weir makes in it.
[[nodiscard]] WEIR_API device adopt_context(CUctx_st* context);

/// With eager fences, weir uses the handle only inside calls that name the stream, and when a
/// buffer on it is freed or moved. Turn them off to promise that it outlives every copy of the
/// result. Null is the legacy default stream. `CU_STREAM_PER_THREAD` is the calling thread's: it is
/// always eager, and only that thread may allocate on the result.
[[nodiscard]] WEIR_API stream adopt_stream(const device& owner, CUstream_st* handle,
                                           stream_options options = {.eager_fences = true});

/// Device, managed or mapped memory, which must outlive the work that uses it.
[[nodiscard]] WEIR_API adopted_memory adopt_memory(const device& owner, void* address,
                                                   std::size_t bytes);

/// What the native event stands for now. It may be recorded again or destroyed at once.
[[nodiscard]] WEIR_API event adopt_event(const device& owner, CUevent_st* handle);
/// Records a native event of the device's context at `point`.
WEIR_API void record(const device& owner, CUevent_st* handle, const event& point);

/// Tells weir that a stream is about to be captured into a graph. Begin and end the capture inside
/// the scope. What is allocated on a captured stream belongs to the graph until that is destroyed
/// and has run to its end. Meanwhile no pool of the device waits or gives memory back.
class WEIR_API capture_scope {
 public:
  explicit capture_scope(const stream& captured);
  capture_scope(const stream& captured, const graph_memory& shared);
  capture_scope(const capture_scope&) = delete;
  capture_scope& operator=(const capture_scope&) = delete;
  ~capture_scope();

 private:
  stream captured_;
};

/// Kernels loaded into a device's context. Copies refer to the same ones. They are unloaded after
/// the last copy, when the context is idle. During a capture that needs a `capture_scope`.
class WEIR_API program {
 public:
  /// `image` is a fatbin, a cubin or PTX text that ends in a 0. Throws `weir::error` with the log.
  program(const device& owner, const void* image);

  /// By its name in the image. Throws `weir::invalid_argument` if there is none.
  [[nodiscard]] CUfunc_st* kernel(const std::string& name) const;

 protected:
  program(const device& owner, const void* image, detail::backend_kind expected);

 private:
  friend struct detail::access;

  program(std::shared_ptr<CUmod_st> loaded, const device& owner)
      : owner_(owner), loaded_(std::move(loaded)) {}

  device owner_;
  std::shared_ptr<CUmod_st> loaded_;
};

struct dimensions {
  unsigned x = 1;
  unsigned y = 1;
  unsigned z = 1;
};

struct launch_shape {
  dimensions grid{};
  dimensions block{};
  unsigned shared_bytes = 0;
};

/// Reserves now what the driver would take for the kernels' stacks at their first launch, measures
/// it, logs it and enters it in the device's ledger. It raises the context's stack limit, after
/// calling `warm_up` if there is one. That may launch kernels which have no handle, or whose frames
/// understate their need. It waits for the whole context.
///
/// Kernels that need no more than earlier ones cost nothing, and `warm_up` is not called for them.
/// Throws `weir::out_of_memory` if the device has no room, even with its pools' free memory.
WEIR_API stack_reservation reserve_stacks(const device& owner,
                                          const std::vector<CUfunc_st*>& kernels,
                                          const std::function<void()>& warm_up = nullptr);

}  // namespace weir::cuda

namespace weir::detail {

WEIR_API void* cuda_address_on(const stream& on, span memory);
WEIR_API void cuda_launch(const stream& on, CUfunc_st* kernel, const cuda::launch_shape& shape,
                          void** arguments);

template <class T>
auto cuda_argument(const stream& on, const T& value) {
  if constexpr (std::is_convertible_v<const T&, span>) {
    return cuda_address_on(on, value);
  } else {
    static_assert(std::is_trivially_copyable_v<T>, "a kernel's argument is copied byte by byte");
    return value;
  }
}

/// Calls `use` with the address of each argument's value.
template <class Use, class... Arguments>
void with_cuda_arguments(const stream& on, Use use, const Arguments&... arguments) {
  std::tuple<decltype(cuda_argument(on, arguments))...> values{cuda_argument(on, arguments)...};
  auto addresses = std::apply(
      [](auto&... each) { return std::array<void*, sizeof...(each) + 1>{&each...}; }, values);
  use(addresses.data());
}

}  // namespace weir::detail

namespace weir::cuda {

/// Spans and buffers are passed as addresses. All else must have the type of its parameter exactly.
template <class... Arguments>
void launch(const stream& on, CUfunc_st* kernel, const launch_shape& shape,
            const Arguments&... arguments) {
  detail::with_cuda_arguments(
      on, [&](void** values) { detail::cuda_launch(on, kernel, shape, values); }, arguments...);
}

}  // namespace weir::cuda
