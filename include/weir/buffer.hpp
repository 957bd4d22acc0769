#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include <weir/api.h>
#include <weir/span.hpp>
#include <weir/stream.hpp>

namespace weir {

namespace detail {

class pool_state;

/// What a pool needs to take a block back.
struct allocation {
  pool_state* pool = nullptr;
  region* base = nullptr;
  std::size_t offset = 0;
  std::size_t size = 0;
  /// One word, since a move that read two fresh halves as one would stall the processor.
  std::uint64_t block_and_stream = 0;

  [[nodiscard]] std::uint32_t block() const { return static_cast<std::uint32_t>(block_and_stream); }
  [[nodiscard]] std::uint32_t stream() const {
    return static_cast<std::uint32_t>(block_and_stream >> 32);
  }
};

WEIR_API void free_allocation(const allocation& held) noexcept;

}  // namespace detail

/// Owns a block of a pool, and frees it in the order of the stream it was allocated on: work that
/// was enqueued there before the free may still use it. It may outlive its pool and its stream.
///
/// The block is ready for work on that stream only. Order any other stream after the allocation,
/// with `other.wait(stream.record())`, before it touches the block.
class WEIR_API buffer {
 public:
  buffer() = default;
  buffer(const buffer&) = delete;
  buffer& operator=(const buffer&) = delete;
  buffer(buffer&& other) noexcept : held_(std::exchange(other.held_, {})) {}
  buffer& operator=(buffer&& other) noexcept {
    if (this != &other) {
      release();
      held_ = std::exchange(other.held_, {});
    }
    return *this;
  }
  ~buffer() { release(); }

  operator span() const noexcept { return {held_.base, held_.offset, held_.size}; }
  /// The bytes that were asked for.
  [[nodiscard]] std::size_t size() const noexcept { return held_.size; }

  /// Frees the block now, and leaves the buffer empty.
  void reset() noexcept {
    release();
    held_ = {};
  }

  /// Frees the block in the order of `last_user`, which must already come after every other use.
  /// If that stream belongs to another device, the host waits for it.
  void reset(const stream& last_user) noexcept;

  /// Keeps the block from reuse until the work that `other` holds at the time of the free is done.
  /// Throws `weir::invalid_argument` if `other` belongs to another device.
  void used_on(const stream& other);

 private:
  friend class pool;
  friend struct detail::access;

  void release() const noexcept {
    if (held_.pool != nullptr) detail::free_allocation(held_);
  }

  detail::allocation held_;
};

}  // namespace weir
