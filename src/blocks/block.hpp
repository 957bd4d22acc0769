#pragma once

#include <cstddef>
#include <cstdint>

#include "core/sizes.hpp"

namespace weir::detail {

using block_id = std::uint32_t;
using segment_id = std::uint32_t;
/// Says what a block is: one of the constants below, or free on the shelf of an owner.
using shelf_id = std::uint32_t;

inline constexpr block_id no_block = 0;

namespace shelf {
inline constexpr shelf_id live = 0;      ///< Handed out.
inline constexpr shelf_id frontier = 1;  ///< The addresses at the end of a range, without memory.
inline constexpr shelf_id vacant = 2;    ///< Other addresses without memory.
inline constexpr shelf_id parked = 3;    ///< Free, but nobody's to take or to merge with yet.
inline constexpr shelf_id idle = 4;      ///< Free for everyone.
inline constexpr shelf_id first_owner = 5;
}  // namespace shelf

/// A stretch of a segment. It fills one cache line.
struct alignas(64) block {
  std::size_t offset = 0;
  std::size_t size = 0;
  /// The caller's. When blocks on an owner's shelf merge, the larger stamp stays.
  std::uint64_t stamp = 0;
  shelf_id shelf = shelf::live;
  segment_id segment = 0;
  // The neighbours in the segment.
  block_id before = no_block;
  block_id after = no_block;
  // The list of blocks of equal size on the shelf. Only its head is in the shelf's tree.
  // A shelf's table keeps the block's slot in the first.
  block_id previous_equal = no_block;
  block_id next_equal = no_block;
  block_id child[2] = {};  // NOLINT(modernize-avoid-c-arrays): keeps debug builds fast
  // On an owner's shelf: at least this many granules at each end were idle before they merged in.
  std::uint32_t idle_front = 0;
  std::uint32_t idle_back = 0;

  [[nodiscard]] std::size_t end() const { return offset + size; }
  [[nodiscard]] bool is_free() const { return shelf >= shelf::parked; }
  [[nodiscard]] bool is_owned() const { return shelf >= shelf::first_owner; }
  [[nodiscard]] bool lacks_memory() const {
    return shelf == shelf::frontier || shelf == shelf::vacant;
  }
};

static_assert(sizeof(block) == 64);

}  // namespace weir::detail
