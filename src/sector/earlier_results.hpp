// What the cache says of the sector before this run: p_aux, and the trees.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "sector/file.hpp"
#include "sector/layout.hpp"

namespace weir::detail {

/// A whole p_aux has the last word, since it may be on the chain. Without one, each tree's file
/// that is in order counts. A run whose roots differ from theirs is refused.
class earlier_results {
 public:
  /// `has_a_copy` says that the data does not come from the replica, which may be null.
  earlier_results(const sector_layout& layout, path cache, const file* replica, bool has_a_copy);

  [[nodiscard]] bool has_p_aux() const { return p_aux_.size() == 2 * sizeof(node); }
  /// Whether `check` will find out if a node of the replica is wrong.
  [[nodiscard]] bool knows_replica_at(std::size_t index) const;
  /// Whether tree-r-last shows that the base tree of this node has been encoded.
  [[nodiscard]] bool shows_sealed_at(std::size_t index) const;
  /// Says which files could know it, and do not.
  [[nodiscard]] std::string what_is_missing_at(std::size_t index) const;

  /// Throws `weir::invalid_argument` unless these roots of the base trees agree with the cache.
  /// `source` names what they were made from, and `remedy` says how to mend that.
  void check(tree_kind kind, std::span<const node> roots, const std::string& source,
             const std::string& remedy) const;

 private:
  struct tree {
    std::optional<node> root;  ///< Unless the file is missing, cut or damaged.
    bool is_of_the_replica = false;
  };

  [[nodiscard]] tree examine(tree_kind kind, std::size_t base_tree, const file* replica,
                             bool has_a_copy) const;
  [[nodiscard]] const std::vector<tree>& trees(tree_kind kind) const {
    return trees_.at(static_cast<std::size_t>(kind));
  }
  [[nodiscard]] path path_of(tree_kind kind, std::size_t base_tree) const {
    return cache_ / layout_.tree_name(kind, base_tree);
  }

  const sector_layout& layout_;
  path cache_;
  std::vector<std::uint8_t> p_aux_;  // which may have been cut short
  std::array<std::vector<tree>, tree_kinds.size()> trees_;
};

}  // namespace weir::detail
