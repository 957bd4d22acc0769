// Holds the nodes of a base tree's file to the plain hash, on the host.
#pragma once

#include <cstddef>

#include "sector/file.hpp"
#include "sector/layout.hpp"

namespace weir::detail {

struct stored_tree {
  const sector_layout& layout;
  tree_kind kind;
  std::size_t base_tree;
  const file& rows;
  const file& replica;

  /// Whether a node above the leaves is the hash of what the files have below it.
  [[nodiscard]] bool holds_at(std::size_t row, std::size_t index) const;
  [[nodiscard]] node root() const;
};

/// One of `count`, different each time.
std::size_t random_below(std::size_t count);

}  // namespace weir::detail
