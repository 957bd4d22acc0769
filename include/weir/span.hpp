#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

#include <weir/api.h>

namespace weir {

namespace detail {
class region;
struct access;

inline constexpr std::size_t memory_kinds = 5;

/// What would overflow is more than any device has.
template <class T>
constexpr std::size_t bytes_for(std::size_t count) noexcept {
  constexpr std::size_t most = std::numeric_limits<std::size_t>::max();
  return count > most / sizeof(T) ? most : count * sizeof(T);
}

}  // namespace detail

/// The kinds of memory that a pool can hold.
enum class memory {
  device,   ///< What kernels work on.
  pinned,   ///< Host memory that the device copies from and to at full speed.
  mapped,   ///< Host memory that kernels work on where it is.
  managed,  ///< Memory that the driver moves to whichever of host and device touches it.
  host,     ///< Ordinary host memory, which a stream may copy from and to but not work on.
};

/// A range of bytes on a device. It owns nothing, and is valid while the buffer it came from is.
/// It need not be a pointer: each back end's header turns it into a native handle.
class WEIR_API span {
 public:
  span() = default;

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }

  /// Throws `weir::invalid_argument` unless the part lies inside this span.
  [[nodiscard]] span subspan(std::size_t offset_bytes, std::size_t size_bytes) const;

  /// The host's address for every kind but `device`, and for that on `cpu`; else null.
  [[nodiscard]] void* host_pointer() const noexcept;

  /// The whole objects that fit, for the host. Throws `weir::invalid_argument` if the host cannot
  /// address the memory, or if it is not aligned for them.
  template <class T>
  [[nodiscard]] std::span<T> as() const {
    static_assert(std::is_trivially_copyable_v<T>);
    return {static_cast<T*>(checked_host_pointer(alignof(T))), size_ / sizeof(T)};
  }

 private:
  friend struct detail::access;
  friend class buffer;
  friend class scratchpad;

  span(detail::region* base, std::size_t offset, std::size_t size) noexcept
      : base_(base), block_offset_(offset), block_size_(size), offset_(offset), size_(size) {}
  span(detail::region* base, std::size_t block_offset, std::size_t block_size, std::size_t offset,
       std::size_t size) noexcept
      : base_(base),
        block_offset_(block_offset),
        block_size_(block_size),
        offset_(offset),
        size_(size) {}

  [[nodiscard]] void* checked_host_pointer(std::size_t alignment) const;

  detail::region* base_ = nullptr;
  // The whole block that this is a part of. OpenCL has one native handle for each block.
  std::size_t block_offset_ = 0;
  std::size_t block_size_ = 0;
  std::size_t offset_ = 0;
  std::size_t size_ = 0;
};

/// Memory that the program allocated itself, made usable as a span by a back end's `adopt_memory`.
/// weir never frees it. Copies refer to the same memory.
class adopted_memory {
 public:
  operator span() const noexcept { return whole_; }
  [[nodiscard]] std::size_t size() const noexcept { return whole_.size(); }

 private:
  friend struct detail::access;

  adopted_memory(std::shared_ptr<detail::region> base, span whole) noexcept
      : base_(std::move(base)), whole_(whole) {}

  std::shared_ptr<detail::region> base_;
  span whole_;
};

}  // namespace weir
