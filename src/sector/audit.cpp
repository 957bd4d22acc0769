#include "sector/audit.hpp"

#include <algorithm>
#include <random>
#include <vector>

#include "poseidon/field.hpp"

namespace weir::detail {

bool stored_tree::holds_at(std::size_t row, std::size_t index) const {
  const bool from_the_replica = row == layout.first_stored_row(kind);
  std::vector<node> below(from_the_replica ? std::size_t{1} << 3 * row : 8);
  const std::size_t start =
      from_the_replica ? base_tree * layout.leaves : layout.row_start(kind, row - 1);
  (from_the_replica ? replica : rows).read(std::span(below), start + index * below.size());
  std::array<node, 1> stored{};
  rows.read(std::span(stored), layout.row_start(kind, row) + index);
  return std::all_of(below.begin(), below.end(), in_field) &&
         sector_layout::root_of(below) == stored[0];
}

node stored_tree::root() const {
  std::array<node, 1> stored{};
  rows.read(std::span(stored), layout.row_start(kind, layout.height));
  return stored[0];
}

std::size_t random_below(std::size_t count) {
  std::random_device source;
  return std::uniform_int_distribution<std::size_t>(0, count - 1)(source);
}

}  // namespace weir::detail
