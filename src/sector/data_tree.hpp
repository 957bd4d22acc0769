// tree-d, which PreCommit1 leaves: the data, and then each row of its binary SHA-256 tree.
#pragma once

#include <optional>

#include "sector/blocks.hpp"
#include "sector/file.hpp"

namespace weir::detail {

/// Each check throws `weir::invalid_argument` and blames this file.
class data_tree {
 public:
  /// Checks its length, its root, and a sample of its blocks up to the root. Nothing if the cache
  /// has none.
  static std::optional<data_tree> open(const sector_layout& layout, const path& cache,
                                       const std::optional<node>& comm_d);

  /// Checks a block of the data against the one node that the file has above all of it.
  void check_block(nodes block, std::size_t first) const;

  file rows;

 private:
  data_tree(const sector_layout& layout, file opened) : rows(std::move(opened)), layout_(layout) {}

  [[nodiscard]] std::size_t row_start(std::size_t row) const;
  void check_up_to_the_root(std::size_t first) const;
  [[noreturn]] void refuse(const std::string& why) const;

  const sector_layout& layout_;
};

}  // namespace weir::detail
