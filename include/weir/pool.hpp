#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <optional>

#include <weir/buffer.hpp>
#include <weir/device.hpp>
#include <weir/span.hpp>
#include <weir/stream.hpp>

namespace weir {

struct pool_options {
  /// The most bytes that the pool may hold. Without one, what the device has left is the limit.
  std::optional<std::size_t> budget = std::nullopt;
  memory kind = memory::device;
  /// Taken from the driver when the pool is made.
  std::size_t initial_bytes = 0;
};

struct pool_stats {
  std::size_t live_bytes = 0;  ///< Asked for and not yet freed.
  std::size_t peak_live_bytes = 0;
  std::size_t held_bytes = 0;  ///< Taken from the driver and not yet given back.
  std::size_t peak_held_bytes = 0;
  std::size_t spilled_bytes = 0;  ///< Device blocks in host memory. `allocate` puts none there.
  std::size_t driver_allocations = 0;  ///< Times that the pool grew.
  std::size_t driver_frees = 0;        ///< Times that it gave memory back.
  std::size_t fences = 0;              ///< Fences that the pool put on streams.
  std::size_t stream_waits = 0;        ///< Times that it made one stream wait for another.
  std::size_t host_waits = 0;          ///< Times that it blocked the caller.
};

/// A stream-ordered allocator for one kind of memory on one device. Any thread may use it.
class pool {
 public:
  static constexpr std::size_t default_alignment = 256;

  /// Throws `weir::out_of_memory` if `initial_bytes` cannot be had.
  explicit pool(const device& owner, const pool_options& options = {});
  pool(const pool&) = delete;
  pool& operator=(const pool&) = delete;
  /// A pool that was moved from may only be destroyed or assigned to.
  pool(pool&& other) noexcept = default;
  pool& operator=(pool&& other) noexcept = default;
  /// The memory goes back once every buffer is freed and the streams are done with it.
  ~pool() = default;

  /// Takes a block for work enqueued on `on` from now on. Pinned memory is also ready for the host.
  /// 0 bytes give an empty buffer. Throws `weir::out_of_memory`, or `weir::invalid_argument` if
  /// `on` belongs to another device or `alignment` is not a power of two.
  [[nodiscard]] buffer allocate(std::size_t bytes, const stream& on,
                                std::size_t alignment = default_alignment);

  /// Room for `count` objects. A size that overflows is out of memory.
  template <class T>
  [[nodiscard]] buffer allocate(std::size_t count, const stream& on,
                                std::size_t alignment = alignof(T)) {
    constexpr std::size_t most = std::numeric_limits<std::size_t>::max();
    return allocate(count > most / sizeof(T) ? most : count * sizeof(T), on, alignment);
  }

  /// As `allocate`, but gives nothing where that throws `weir::out_of_memory`.
  [[nodiscard]] std::optional<buffer> try_allocate(std::size_t bytes, const stream& on,
                                                   std::size_t alignment = default_alignment);

  [[nodiscard]] pool_stats stats() const;

  /// Gives back to the driver what is free and no longer in use by any stream. Never waits.
  void trim();

 private:
  friend struct detail::access;

  struct abandon {
    void operator()(detail::pool_state* state) const noexcept;
  };

  std::unique_ptr<detail::pool_state, abandon> state_;
};

}  // namespace weir
