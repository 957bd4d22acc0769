// A sector's trees, and the names and contents of its files.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include <weir/poseidon.hpp>

namespace weir::detail {

using poseidon::node;

enum class tree_kind { columns, replica };
inline constexpr std::array tree_kinds{tree_kind::columns, tree_kind::replica};

/// `FIL_PROOFS_ROWS_TO_DISCARD`, or else the usual number. Throws `weir::invalid_argument` if that
/// is not a count.
std::size_t rows_to_discard_of_this_cluster();

struct sector_layout {
  static constexpr std::size_t usual_rows_to_discard = 2;

  /// Throws `weir::invalid_argument` for a size or a count of layers that Filecoin does not have.
  sector_layout(std::size_t sector_bytes, std::optional<std::size_t> layer_count);

  std::size_t nodes;
  std::size_t layers;
  std::size_t base_trees;
  std::size_t leaves;  ///< Of each base tree.
  std::size_t height;  ///< The row of its root.
  /// The setting for tree-r-last, which a small tree does not follow.
  std::size_t rows_to_discard = usual_rows_to_discard;

  [[nodiscard]] std::size_t bytes() const { return nodes * sizeof(node); }
  /// The unit in which the replica's state is told: 4 KiB, unless a base tree is smaller.
  [[nodiscard]] std::size_t block_nodes() const { return std::min<std::size_t>(leaves, 128); }
  [[nodiscard]] std::size_t row_length(std::size_t row) const { return leaves >> 3 * row; }
  /// The lowest row that the tree's file has.
  [[nodiscard]] std::size_t first_stored_row(tree_kind kind) const;
  /// In nodes.
  [[nodiscard]] std::size_t row_start(tree_kind kind, std::size_t row) const;
  [[nodiscard]] std::size_t stored_nodes(tree_kind kind) const {
    return row_start(kind, height + 1);
  }
  /// Above its leaves.
  [[nodiscard]] std::size_t hashes_in_a_tree() const;

  static constexpr const char* data_tree_name = "sc-02-data-tree-d.dat";
  /// From 0.
  [[nodiscard]] static std::string layer_name(std::size_t layer);
  [[nodiscard]] std::string tree_name(tree_kind kind, std::size_t base_tree) const;
  [[nodiscard]] std::string t_aux(const std::string& cache_path) const;

  /// Of the whole tree, from those of its base trees.
  [[nodiscard]] static node root_of(std::span<const node> base_roots);
};

}  // namespace weir::detail
