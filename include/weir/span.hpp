#pragma once

#include <cstddef>
#include <memory>
#include <utility>

namespace weir {

namespace detail {
class region;
struct access;
}  // namespace detail

/// The kinds of memory that a pool can hold.
enum class memory {
  device,   ///< What kernels work on.
  pinned,   ///< Host memory that the device copies from and to at full speed.
  mapped,   ///< Host memory that kernels work on where it is.
  managed,  ///< Memory that the driver moves to whichever of host and device touches it.
};

/// A range of bytes on a device. It owns nothing, and is valid while the buffer it came from is.
/// It need not be a pointer: each back end's header turns it into a native handle.
class span {
 public:
  span() = default;

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }

  /// Throws `weir::invalid_argument` unless the part lies inside this span.
  [[nodiscard]] span subspan(std::size_t offset_bytes, std::size_t size_bytes) const;

  /// The host's address for every kind but `device`, and for that on `cpu`; else null.
  [[nodiscard]] void* host_pointer() const noexcept;

 private:
  friend struct detail::access;
  friend class buffer;

  span(detail::region* base, std::size_t offset, std::size_t size) noexcept
      : base_(base), block_offset_(offset), block_size_(size), offset_(offset), size_(size) {}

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
