// Buffers that may live in host memory when their device is full. `weir::pool` makes and moves
// them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include <weir/api.h>
#include <weir/span.hpp>
#include <weir/stream.hpp>

namespace weir {

namespace detail {
class movable;
}

enum class place {
  device,
  host,     ///< Kernels work on it there in the same way, but more slowly.
  nowhere,  ///< In a prediction: it would be out of memory.
};

/// For a pool that learns from what repeats, and spills the blocks that cost the least there.
struct spill_options {
  /// The share of the device that the blocks of a set-up, such as weights, leave to the work.
  double reserve = 0.2;
};

/// A buffer that a program means to allocate.
struct planned_buffer {
  std::size_t bytes = 0;
  /// Higher ones get the device first, and are moved out last.
  int priority = 0;
  /// Never on the host. These get the device before all others.
  bool device_only = false;
};

/// As `buffer`, but it may be on the host, and `pool::allocate_making_room` and `pool::bring_back`
/// may move it. Its *streams* are the one it was allocated on, those named to `used_on` and those
/// that have moved it. A move comes after the work that they hold, and before their later work.
class WEIR_API spillable_buffer {
 public:
  spillable_buffer() = default;
  spillable_buffer(const spillable_buffer&) = delete;
  spillable_buffer& operator=(const spillable_buffer&) = delete;
  spillable_buffer(spillable_buffer&& other) noexcept = default;
  spillable_buffer& operator=(spillable_buffer&& other) noexcept;
  ~spillable_buffer() { reset(); }

  /// The span, and any native handle made from it, is for one launch or copy. No other thread moves
  /// the buffer until a stream's `fill`, `copy`, `upload` or `download` has been given the span, or
  /// this thread has called a stream's `synchronize`. Under `lock`, it lasts until `unlock`.
  operator span() const noexcept;
  [[nodiscard]] std::size_t size() const noexcept;
  /// An empty buffer is on the device.
  [[nodiscard]] place where() const noexcept;
  /// How often it has moved.
  [[nodiscard]] std::uint64_t generation() const noexcept;
  /// What reports of moves call it. No other buffer in the process gets it; an empty one has 0.
  [[nodiscard]] std::uint64_t id() const noexcept;

  /// Nothing moves before the next call that moves buffers.
  void set_priority(int priority) noexcept;

  /// Holds it in place until as many `unlock`s; `std::lock_guard` works. Do so while a table on
  /// the device has its address. A graph holds it by itself
  /// if the span was taken during the capture.
  void lock() noexcept;
  void unlock() noexcept;

  /// As for `buffer`. Call it before `other` gets any work on this buffer.
  void used_on(const stream& other);
  void reset() noexcept;
  void reset(const stream& last_user) noexcept;

 private:
  friend struct detail::access;

  std::shared_ptr<detail::movable> state_;
};

}  // namespace weir
