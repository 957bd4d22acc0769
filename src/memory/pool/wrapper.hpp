#pragma once

#include <cstddef>

#include <weir/pool.hpp>

#include "device/stream_state.hpp"

namespace weir::detail {

/// How a block is placed.
enum class placement {
  usual,
  movable,  ///< As usual, but in a segment of its own if it is large.
  planned,  ///< Where `gap_map` puts it, whatever that costs in waits and driver calls.
};

/// Stands between a pool and its callers, as a checker does. Each block that they get, an *outer*
/// one, has an *inner* block of the pool behind it. The pool calls it without its lock.
class pool_wrapper {
 public:
  virtual ~pool_wrapper() = default;

  // As the pool's own.
  virtual bool allocate(allocation& made, std::size_t bytes, stream_state& on,
                        std::size_t alignment, placement how) = 0;
  virtual void free(const allocation& outer, stream_state* last_user, epoch covering) noexcept = 0;
  virtual void used_on(const allocation& outer, stream_state& other) = 0;

  /// It has no pool if the block has been freed.
  virtual allocation inner_of(const allocation& outer) = 0;
  /// The size of the inner block.
  [[nodiscard]] virtual std::size_t footprint(std::size_t bytes, std::size_t /*alignment*/) const {
    return bytes;
  }
  /// Takes out of the live bytes what the program has not asked for.
  virtual void correct(pool_stats& /*stats*/) {}

  /// Waits for the blocks' streams, and throws `weir::error` with the faults since the last call.
  virtual void check() = 0;
  /// Lets go of what is held back. Returns whether the pool has got anything by that.
  virtual bool drain() = 0;
  // It touches no block from the first of these until the second, which comes after each wake that
  // lets the pool serve again.
  virtual void before_sleep() {}
  virtual void after_wake() {}
  /// The `weir::pool` is gone, so faults go to standard error from now on.
  virtual void finish() noexcept = 0;
};

}  // namespace weir::detail
