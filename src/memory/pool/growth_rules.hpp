#pragma once

#include <algorithm>
#include <cstddef>

#include "core/sizes.hpp"

namespace weir::detail {

/// How large a segment is made for a block.
enum class sizing {
  generous,  ///< With room for more blocks like it.
  movable,   ///< A large block gets its own, so that moving it out frees the memory.
  exact,
  initial,  ///< Exact, and open to blocks of any size.
};

/// The sizes in which a pool takes addresses and memory. The pool and its predictions share them.
struct growth_rules {
  static constexpr std::size_t small_request = 1 * mib;
  static constexpr std::size_t small_segment = 2 * mib;
  static constexpr std::size_t medium_segment = 20 * mib;

  std::size_t page_bytes = 0;  ///< 0 for segments.
  std::size_t block_alignment = 0;
  std::size_t limit_bytes = 0;      ///< The budget, or else the device's capacity.
  std::size_t largest_request = 0;  ///< No request above this can ever be met.

  [[nodiscard]] bool paged() const { return page_bytes != 0; }

  /// Holes cost addresses but, once given back, no memory. So a range is larger than the limit.
  [[nodiscard]] std::size_t range_bytes() const { return round_up(4 * limit_bytes, page_bytes); }

  /// A whole number of such blocks, so that equal requests can fill a budget to the last byte.
  /// Near the limit, as many as still fit in `room`, and one at least.
  [[nodiscard]] std::size_t segment_bytes(std::size_t size, sizing how, std::size_t room) const {
    const bool small = size <= small_request;
    if (how != sizing::generous && !(how == sizing::movable && small)) return size;
    const std::size_t target =
        std::min({small ? small_segment : medium_segment, room, largest_request});
    return std::max<std::size_t>(target / size, 1) * size;
  }
};

}  // namespace weir::detail
