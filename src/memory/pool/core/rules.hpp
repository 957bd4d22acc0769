#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

#include "blocks/block.hpp"
#include "core/lowered_bounds.hpp"
#include "core/sizes.hpp"

namespace weir::detail {

/// How much is taken from the driver for a block.
enum class growth_policy {
  generous,  ///< With room for more blocks like it.
  roomy,     ///< With room for the block to be a quarter larger.
  movable,   ///< A large block gets a segment of its own, so that moving it out frees the memory.
  exact,
  initial,  ///< Exact, and open to blocks of any size.
};

/// What is fixed about a pool, and the sizes in which it takes memory. Its predictions share them.
struct pool_rules {
  static constexpr std::size_t small_request = 1 * mib;
  static constexpr std::size_t small_segment = 2 * mib;
  static constexpr std::size_t medium_segment = 20 * mib;

  std::size_t page_bytes = 0;  ///< The smallest; 0 for segments.
  std::size_t block_alignment = 0;
  std::size_t limit_bytes = 0;      ///< The budget, or else the device's capacity.
  std::size_t largest_request = 0;  ///< No request above this can ever be met.
  std::size_t segment_step = 1;     ///< As in `memory_traits`.
  bool one_block_each = false;      ///< Whether a block has a whole segment.
  bool keeps_segments =
      false;  ///< Below its limit. Their sizes then follow from the requests alone.
  std::size_t piece_bytes = 0;  ///< As in `pool_extras`.
  std::size_t initial_bytes = 0;
  bool is_in_order = true;  ///< Otherwise the host may write a block at once.
  bool stitches = false;    ///< Otherwise pages, if it has any, can move.
  bool ranges_grow = false;
  lowered_bounds lowered{};
  bool reconciles = false;  ///< Whether the driver tells what others have taken of its ledger.

  [[nodiscard]] bool paged() const { return page_bytes != 0; }

  /// How far a range may come to reach. Holes cost addresses but, once given back, no memory, so
  /// this is more than the limit.
  [[nodiscard]] std::size_t range_bytes() const { return round_up(4 * limit_bytes, page_bytes); }

  /// Unless it stitches pages of another size than 2 MiB, these are up to 1 MiB and below 10.
  /// PyTorch's allocator parts its blocks there too.
  [[nodiscard]] zone_bounds zones() const {
    const std::size_t unit = stitches ? page_bytes : small_segment;
    return {unit / 2, 5 * unit - granule};
  }
  /// Until a pool that stitches would hold more than this, all its blocks are in one zone.
  [[nodiscard]] std::size_t unzoned_bytes() const {
    return stitches ? std::max(24 * page_bytes, initial_bytes) : SIZE_MAX;
  }

  /// A whole number of such blocks, so that equal requests can fill a budget to the last byte.
  /// As many as fit in `room`, and one at least.
  [[nodiscard]] std::size_t segment_bytes(std::size_t size, growth_policy how,
                                          std::size_t room) const {
    const bool small = size <= small_request;
    const std::size_t most = std::min(room, largest_request);
    if (how == growth_policy::roomy) {
      return std::max(size, round_down(std::min(size + size / 4, most), block_alignment));
    }
    if (one_block_each) return size;
    if (how != growth_policy::generous && !(how == growth_policy::movable && small)) return size;
    const std::size_t usual = small ? small_segment : medium_segment;
    return std::max<std::size_t>(std::min(usual, most) / size, 1) * size;
  }
};

}  // namespace weir::detail
