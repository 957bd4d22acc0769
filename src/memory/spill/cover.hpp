#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace weir::detail {

/// A block that is expected in a stretch of moments.
struct expected_block {
  std::size_t born = 0;
  std::size_t died = 0;
  double bytes = 0;
  double heat = 0;  ///< How often each of its bytes is read or written.
  /// When it would need a copy on the card anyway, in order.
  std::vector<std::size_t> copied_at{};
};

/// Chooses blocks to leave out, until no moment has an excess: first those that relieve the most
/// for their traffic. Gives their births, in order.
std::vector<std::size_t> cover(std::vector<double> excess, std::span<const expected_block> blocks);

}  // namespace weir::detail
