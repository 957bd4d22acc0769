#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <vector>

#include "memory/pool/pool_parts.hpp"

namespace weir::detail {

/// Gives the memory under free blocks back to the driver, here or in sibling pools. One is made for
/// each job.
class reclaimer {
 public:
  /// It leaves alone what a block at `spared` would need.
  reclaimer(pool_parts& pool, may_unlock lock, const std::optional<run>& spared = std::nullopt)
      : pool_(pool), blocks_(pool.blocks), lock_(lock), spared_(spared) {}

  /// Fences all frees, and gives the pool's gaps with their limits. If they are for one request,
  /// it asks the siblings what they could lend only where that could matter to it.
  gap_map& survey(std::optional<std::size_t> one_request);

  /// What the budget gets back once the work on freed shared buffers is done.
  std::size_t leaving_shared_bytes();

  // These return how much they gave.

  /// Gives back about `bytes` that are idle, or all of them for `SIZE_MAX`. It waits for nothing.
  std::size_t return_idle(std::size_t bytes);
  /// The same, and then waits for as many frees as it takes.
  std::size_t return_any(std::size_t bytes);

  /// Sees to it that `missing` bytes can be taken from the driver. False if nothing came of that.
  bool make_room(std::size_t missing, bool driver_refused);
  /// As `make_room`, but only from others, and only if they have enough.
  bool borrow_all_that_lacks(std::size_t missing);
  /// Gives back about `bytes` that the asker could have used if they had fitted. It waits only
  /// briefly. Without such memory it returns false, and has not released the lock.
  bool return_passed_over(std::size_t bytes, stream_id asker);
  /// Gives back a large free page that reaches past either end of the place, so that a block there
  /// pins no more than the gap map says. If there is none, it has not released the lock.
  bool return_page_across(const run& place);

  // For pages that move.

  /// About `bytes` of free pages that the asker has passed over, and that no stream uses any more.
  [[nodiscard]] std::optional<run> find_movable(std::size_t bytes, stream_id asker) const;
  /// Waits briefly for the asker's frees. If none is worth moving, it has not released the lock.
  bool await_own_frees(stream_id asker);

 private:
  [[nodiscard]] std::array<extent, 2> returnable(const run& free) const;
  void add_returnable(const run& free, std::vector<run>& parts) const;
  [[nodiscard]] std::vector<run> largest_returnable(shelf_id on, std::size_t most) const;
  std::vector<run> choose_among_gaps(std::size_t bytes);
  bool add_held_parts(const gap_map::gap& free, std::vector<run>& parts) const;
  std::size_t return_parts(const std::vector<run>& parts, std::size_t bytes);
  bool await_leaving_shared(std::size_t missing);
  bool borrow(std::size_t wanted, std::size_t least = 1);
  bool passes_soon(stream_id asker, epoch point);
  bool finishes_soon(stream_id asker, epoch point);
  bool all_streams_finish(stream_id asker);

  pool_parts& pool_;
  offset_allocator& blocks_;
  may_unlock lock_;
  std::optional<run> spared_;  // only its segment and bytes are used
};

}  // namespace weir::detail
