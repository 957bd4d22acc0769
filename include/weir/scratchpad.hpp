#pragma once

#include <array>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>
#include <vector>

#include <weir/api.h>
#include <weir/buffer.hpp>
#include <weir/pool.hpp>
#include <weir/span.hpp>
#include <weir/stream.hpp>

namespace weir {

namespace detail {
class workspace_loan;

/// In the whole process. What a graph uses must not come from a chunk that is older than it.
extern WEIR_API std::atomic<std::uint32_t> declared_captures;
}  // namespace detail

/// Pools to use in place of the device's default ones, each for its own kind of memory. They must
/// outlive the requests that draw on them.
class WEIR_API scratch_pools {
 public:
  scratch_pools() = default;

  template <std::same_as<pool>... More>
  scratch_pools(pool& first, More&... more) noexcept {
    add(first);
    (add(more), ...);
  }

 private:
  friend class scratchpad;

  void add(pool& given) noexcept;

  std::array<pool*, detail::memory_kinds> by_kind_{};
};

/// Temporary memory for one call of a kernel, on one thread. It takes nothing until it is asked for
/// more than 0 bytes, and frees everything in its stream's order when it is destroyed.
/// Requests up to 16 KiB share chunks of 4 to 64 KiB. Another stream may use its memory only
/// between two waits: for this stream before, and by this stream after.
class WEIR_API scratchpad {
  /// Where the next small request of one kind goes.
  struct cursor {
    detail::region* base = nullptr;
    std::size_t begin = 0;
    std::size_t next = 0;
    std::size_t end = 0;
    std::uint64_t serial = 0;  // of its chunk

    [[nodiscard]] std::size_t aligned_next(std::size_t alignment) const noexcept {
      return (next + alignment - 1) & ~(alignment - 1);
    }
  };

 public:
  /// What a scratchpad had given out at one time.
  class position {
    friend class scratchpad;
    position(const scratchpad* owner, std::uint64_t serial) : owner_(owner), serial_(serial) {}

    const scratchpad* owner_;
    std::uint64_t serial_;
    cursor reusable_;
  };

  /// Without a stream it has only `memory::host`, which nothing but the host may use.
  scratchpad() = default;
  explicit scratchpad(const stream& on, const scratch_pools& from = {}) noexcept
      : stream_(on), pools_(from) {}
  scratchpad(const scratchpad&) = delete;
  scratchpad& operator=(const scratchpad&) = delete;
  ~scratchpad() {
    if (count_ != 0) free_after(0);
  }

  /// Device memory is ready for work enqueued on the stream from now on. Every other kind is also
  /// ready for the host. The span may be a part of a block, so on OpenCL pass its offset too.
  /// Throws what `pool::allocate` does, and `weir::invalid_argument` for a kind that the device
  /// lacks or that needs a stream.
  [[nodiscard]] span allocate(memory kind, std::size_t bytes,
                              std::size_t alignment = pool::default_alignment) {
    if (!may_be_captured() && fits_in_chunk(kind, bytes, alignment)) [[likely]]
      return take_from_chunk(kind, bytes, alignment);
    return allocate_anew(kind, bytes, alignment);
  }

  /// Room for `count` objects: aligned as a pool's blocks are in device memory, and else as `T` is.
  template <class T>
  [[nodiscard]] span allocate(memory kind, std::size_t count) {
    constexpr std::size_t on_device =
        alignof(T) > pool::default_alignment ? alignof(T) : pool::default_alignment;
    return allocate<T>(kind, count, kind == memory::device ? on_device : alignof(T));
  }

  template <class T>
  [[nodiscard]] span allocate(memory kind, std::size_t count, std::size_t alignment) {
    return allocate(kind, detail::bytes_for<T>(count), alignment);
  }

  /// Puts contiguous host arrays into device memory with one copy, each at the next offset that
  /// suits its elements. They are staged in pinned memory, so they may go as soon as this returns.
  template <class... Arrays>
  [[nodiscard]] std::array<span, sizeof...(Arrays)> upload(const Arrays&... arrays) {
    const std::array<host_array, sizeof...(Arrays)> parts{describe(std::span(arrays))...};
    std::array<span, sizeof...(Arrays)> placed;
    upload_parts(parts, placed);
    return placed;
  }

  [[nodiscard]] position mark() const noexcept {
    position now(this, serial_);
    now.reusable_ = cursors_[static_cast<std::size_t>(reusable_kind())];
    return now;
  }

  /// Frees, in stream order, all that was asked for since the mark, which can be used again.
  /// Throws `weir::invalid_argument` for another scratchpad's.
  void rewind(const position& marked);

 private:
  friend class detail::workspace_loan;
  friend class kernel_context;

  struct chunk {
    buffer block;
    std::uint64_t serial;
  };

  struct host_array {
    const void* first;
    std::size_t bytes;
    std::size_t alignment;
  };

  template <class T, std::size_t Extent>
  static host_array describe(std::span<T, Extent> array) {
    static_assert(std::is_trivially_copyable_v<T>);
    return {array.data(), array.size_bytes(), alignof(T)};
  }

  /// The one kind whose bytes can be handed out again with no wait.
  [[nodiscard]] memory reusable_kind() const noexcept {
    return stream_ ? memory::device : memory::host;
  }

  [[nodiscard]] bool may_be_captured() const noexcept {
    return (detail::declared_captures.load(std::memory_order_relaxed) |
            guards_->load(std::memory_order_relaxed)) != 0;
  }

  [[nodiscard]] bool fits_in_chunk(memory kind, std::size_t bytes,
                                   std::size_t alignment) const noexcept {
    // Subtracting 1 makes 0 too large.
    if (static_cast<std::size_t>(kind) >= cursors_.size() ||
        alignment - 1 >= pool::default_alignment || (alignment & (alignment - 1)) != 0)
      return false;
    const cursor& at = cursors_[static_cast<std::size_t>(kind)];
    return bytes - 1 < at.end - at.aligned_next(alignment);
  }

  span take_from_chunk(memory kind, std::size_t bytes, std::size_t alignment) noexcept {
    cursor& at = cursors_[static_cast<std::size_t>(kind)];
    const std::size_t offset = at.aligned_next(alignment);
    at.next = offset + bytes;
    return {at.base, at.begin, at.end - at.begin, offset, bytes};
  }

  span allocate_anew(memory kind, std::size_t bytes, std::size_t alignment, bool captured = false);
  void upload_parts(std::span<const host_array> parts, std::span<span> placed);
  chunk& chunk_at(std::size_t index) noexcept;
  void return_to(const position& marked) noexcept;
  void free_after(std::uint64_t serial) noexcept;

  std::array<cursor, detail::memory_kinds> cursors_{};
  std::optional<stream> stream_;
  /// The stream's, from the first chunk on: not 0 if it may be captured without a scope.
  const std::atomic<std::uint32_t>* guards_ = &detail::declared_captures;
  scratch_pools pools_;
  std::uint64_t serial_ = 0;  // of the last chunk taken
  std::size_t count_ = 0;
  /// Oldest first. Most kernels need few, and those cost no heap.
  std::optional<std::array<chunk, 8>> first_chunks_;
  std::vector<chunk> more_chunks_;
};

}  // namespace weir
