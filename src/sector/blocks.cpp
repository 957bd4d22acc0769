#include "sector/blocks.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

#include <fmt/core.h>

#include <weir/error.hpp>

#include "poseidon/field.hpp"

namespace weir::detail {
namespace {

bool could_be_data(const node& value) {
  return top_word(value) >> 62 == 0;
}

/// Encoding sets a top bit in about 45% of the nodes of random data, but in none of a sector of
/// zeros. Small data shows in another way: its encoding lies just above its key.
///
/// So each node scores the bits by which its distance from the key is shorter than the key, less
/// two. In data, a stretch scores `n` with a chance of 2^(-0.69 n) at most. The limit makes that
/// less than 2^-32 for a whole sector, and two encoded zeros pass it.
bool follows_its_keys(const sector_layout& layout, nodes block, nodes keys) {
  const int limit = 48 + 3 * std::countr_zero(layout.nodes) / 2;
  int score = 0;
  for (std::size_t i = 0; i < block.size(); ++i) {
    const std::uint64_t key = top_word(keys[i]);
    const int shorter = std::countl_zero(top_word(block[i]) - key) - std::countl_zero(key);
    score = std::max(score + std::max(shorter, 0) - 2, 0);
    if (score >= limit) return true;
  }
  return false;
}

}  // namespace

void check_in_field(const file& source, nodes read, std::size_t first) {
  const auto outside =
      std::find_if_not(read.begin(), read.end(), [](const node& each) { return in_field(each); });
  if (outside == read.end()) return;
  throw invalid_argument(fmt::format("{}: node {} is not in the field. Put a good copy of it back",
                                     source.name(),
                                     first + static_cast<std::size_t>(outside - read.begin())));
}

bool is_unsealed(const sector_layout& layout, nodes block, nodes keys) {
  return std::all_of(block.begin(), block.end(), could_be_data) &&
         !follows_its_keys(layout, block, keys);
}

bool could_be_sealed(nodes block, nodes keys) {
  return std::equal(block.begin(), block.end(), keys.begin(), [](const node& sum, const node& key) {
    return in_field(sum) && could_be_data(subtract_nodes(sum, key));
  });
}

// Damage leaves zeros, bytes that are no nodes, or most of what was there. A run that took the
// replica for data leaves it encoded twice.
bool is_of_another_sector(nodes block, nodes data, nodes keys) {
  std::size_t strangers = 0;
  for (std::size_t i = 0; i < block.size(); ++i) {
    if (!in_field(block[i])) return false;
    const node once = add_nodes(data[i], keys[i]);
    const std::array known{node(), data[i], once, add_nodes(once, keys[i])};
    if (std::count(known.begin(), known.end(), block[i]) == 0) ++strangers;
  }
  return strangers > block.size() / 8;
}

}  // namespace weir::detail
