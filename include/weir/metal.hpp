// The `metal` back end's native side. It needs no Objective-C: a handle is an `id`, as `__bridge`
// or metal-cpp gives it. Each function throws `weir::invalid_argument` if it is given a device,
// stream or memory of another back end.
//
// A stream blocks the host at 4,096 unfinished command buffers. A `kernel` has no function
// constants. Keeping wires whole segments. The GPU may flush subnormal floats to zero.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <type_traits>

#include <weir/api.h>
#include <weir/device.hpp>
#include <weir/span.hpp>
#include <weir/stream.hpp>

namespace weir::metal {

/// For `setBuffer:offset:atIndex:`. Other blocks share the buffer.
struct native_span {
  void* buffer = nullptr;
  std::size_t offset_bytes = 0;
};

// These handles stay weir's: they are valid while the object they came from is.
[[nodiscard]] WEIR_API void* native(const device& owner);
/// Command buffers start in its order, but Metal keeps one from overlapping the one before only
/// where they share a buffer whose hazards it tracks, as it does a pool's. `encode` always does.
[[nodiscard]] WEIR_API void* native(const stream& on);
/// Null for an empty buffer.
[[nodiscard]] WEIR_API native_span native(span memory);

// These retain what they are given, so the program may release its own reference at any time.

/// Gives the same device as `weir::open`.
[[nodiscard]] WEIR_API device adopt_device(void* handle);
[[nodiscard]] WEIR_API stream adopt_stream(const device& owner, void* queue,
                                           stream_options options = {});
/// A buffer in private storage serves kernels, but not `upload` or `download`.
[[nodiscard]] WEIR_API adopted_memory adopt_memory(const device& owner, void* buffer);

/// It is passed once the `MTLEvent` has that value. Metal fails a wait that lasts some seconds.
[[nodiscard]] WEIR_API event adopt_event(const device& owner, void* handle, std::uint64_t value);
/// Gives the `MTLEvent` that value at `point`.
WEIR_API void signal(const device& owner, void* handle, std::uint64_t value, const event& point);

/// Calls `commands` with a command buffer, and commits that in the stream's order. Its failure
/// comes out of the next `synchronize`. `commands` must end its encoders, and must not call weir
/// with this stream or free a buffer.
WEIR_API void encode(const stream& on, const std::function<void(void* command_buffer)>& commands);

/// A compute function, compiled without fast maths. Copies refer to the same one.
class WEIR_API kernel {
 public:
  /// Throws `weir::error` with the compiler's log.
  kernel(const device& owner, const std::string& source, const std::string& name);

  /// The most threads in one threadgroup.
  [[nodiscard]] std::size_t most_threads() const;

 private:
  friend struct detail::access;

  device owner_;
  std::shared_ptr<void> state_;
};

}  // namespace weir::metal

namespace weir::detail {

struct metal_argument {
  span memory;
  std::span<const std::byte> value;  ///< If it is not memory.
};

WEIR_API void metal_launch(const stream& on, const metal::kernel& kernel, std::size_t groups,
                           std::size_t lanes, std::span<const metal_argument> arguments);

template <class T>
metal_argument as_metal_argument(const T& given) {
  if constexpr (std::is_convertible_v<const T&, span>) {
    return {given, {}};
  } else {
    static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= 4096);
    return {{}, std::as_bytes(std::span(&given, 1))};
  }
}

}  // namespace weir::detail

namespace weir::metal {

/// Runs `groups` threadgroups of so many `threads`. Argument N goes to `[[buffer(N)]]`: spans and
/// buffers as they are, and all else as a copy.
template <class... Arguments>
void launch(const stream& on, const kernel& function, std::size_t groups, std::size_t threads,
            const Arguments&... arguments) {
  const std::array<detail::metal_argument, sizeof...(Arguments)> all{
      detail::as_metal_argument(arguments)...};
  detail::metal_launch(on, function, groups, threads, all);
}

}  // namespace weir::metal
