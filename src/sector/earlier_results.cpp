#include "sector/earlier_results.hpp"

#include <fcntl.h>

#include <algorithm>

#include <fmt/core.h>

#include <weir/error.hpp>

#include "poseidon/field.hpp"

namespace weir::detail {
namespace {

/// The plain hash would take seconds for a node of a higher row.
constexpr std::size_t highest_row_to_recompute = 4;

constexpr const char* p_aux_advice = "Remove p_aux only if this sector was never committed";

/// Whether `count` nodes of the file, from `first` on, have this root.
bool lead_to(const node& root, const file& from, std::size_t first, std::size_t count) {
  if (from.size() < (first + count) * sizeof(node)) return false;
  std::vector<node> below(count);
  from.read(std::span(below), first);
  return std::all_of(below.begin(), below.end(), in_field) && sector_layout::root_of(below) == root;
}

/// A file's length tells for how many rows to discard it was made.
std::optional<sector_layout> layout_of_file(sector_layout layout, tree_kind kind,
                                            std::size_t bytes) {
  for (layout.rows_to_discard = 0; layout.rows_to_discard < layout.height;
       ++layout.rows_to_discard) {
    if (layout.stored_nodes(kind) * sizeof(node) == bytes) return layout;
  }
  return std::nullopt;
}

}  // namespace

earlier_results::earlier_results(const sector_layout& layout, path cache, const file* replica,
                                 bool has_a_copy)
    : layout_(layout), cache_(std::move(cache)) {
  if (const std::optional<file> p_aux = file::if_there(cache_ / "p_aux", O_RDONLY)) {
    if (p_aux->size() > 2 * sizeof(node)) {
      throw invalid_argument(fmt::format("{} has {} bytes, and not 64. Put the right one back. {}",
                                         p_aux->name(), p_aux->size(), p_aux_advice));
    }
    p_aux_.resize(p_aux->size());
    p_aux->read(std::span(p_aux_), 0);
  }
  for (const tree_kind kind : tree_kinds) {
    for (std::size_t i = 0; i < layout.base_trees; ++i) {
      trees_.at(static_cast<std::size_t>(kind)).push_back(examine(kind, i, replica, has_a_copy));
    }
  }
}

earlier_results::tree earlier_results::examine(tree_kind kind, std::size_t base_tree,
                                               const file* replica, bool has_a_copy) const {
  const std::optional<file> rows = file::if_there(path_of(kind, base_tree), O_RDONLY);
  const std::optional<sector_layout> made_for =
      rows ? layout_of_file(layout_, kind, rows->size()) : std::nullopt;
  if (!made_for) return {};

  tree found;
  const std::size_t lowest = made_for->first_stored_row(kind);
  if (kind == tree_kind::replica && replica != nullptr && lowest <= highest_row_to_recompute) {
    const std::size_t leaves = std::size_t{1} << 3 * lowest;
    found.is_of_the_replica =
        lead_to(rows->read_one<node>(0), *replica, base_tree * layout_.leaves, leaves);
  }
  const std::size_t last = made_for->stored_nodes(kind) - 1;
  const auto root = rows->read_one<node>(last);
  // A root alone cannot show that it is undamaged, so a copy of the data counts for more.
  if (last != 0 ? lead_to(root, *rows, last - 8, 8)
                : found.is_of_the_replica || (!has_a_copy && root != node())) {
    found.root = root;
  }
  return found;
}

bool earlier_results::knows_replica_at(std::size_t index) const {
  return has_p_aux() || trees(tree_kind::replica)[index / layout_.leaves].root;
}

bool earlier_results::shows_sealed_at(std::size_t index) const {
  return trees(tree_kind::replica)[index / layout_.leaves].is_of_the_replica;
}

std::string earlier_results::what_is_missing_at(std::size_t index) const {
  const path tree_file = path_of(tree_kind::replica, index / layout_.leaves);
  return fmt::format("{} is {} and p_aux is {}", tree_file.string(),
                     exists(tree_file) ? "damaged" : "missing",
                     exists(cache_ / "p_aux") ? "cut short" : "missing");
}

void earlier_results::check(tree_kind kind, std::span<const node> roots, const std::string& source,
                            const std::string& remedy) const {
  const std::vector<tree>& earlier = trees(kind);
  const auto agrees = [](const tree& each, const node& root) { return each.root == root; };
  const std::size_t start = std::min(static_cast<std::size_t>(kind) * sizeof(node), p_aux_.size());
  const std::span stated =
      std::span(p_aux_).subspan(start, std::min(sizeof(node), p_aux_.size() - start));
  const node root = sector_layout::root_of(roots);
  if (!std::equal(stated.begin(), stated.end(), root.begin())) {
    const std::string p_aux = (cache_ / "p_aux").string();
    const char* const name = kind == tree_kind::columns ? "comm_c" : "comm_r_last";
    if (std::equal(earlier.begin(), earlier.end(), roots.begin(), agrees)) {
      throw invalid_argument(fmt::format(
          "{} is damaged or another sector's: its {} is not that of {} and {}. Put the right one "
          "back. {}",
          p_aux, name, layout_.tree_name(kind, 0), source, p_aux_advice));
    }
    throw invalid_argument(fmt::format("the {} in {} no longer matches {}. {}. {}", name, p_aux,
                                       source, remedy, p_aux_advice));
  }
  if (stated.size() == sizeof(node)) return;
  for (std::size_t i = 0; i < roots.size(); ++i) {
    if (!earlier[i].root || agrees(earlier[i], roots[i])) continue;
    throw invalid_argument(fmt::format(
        "{} no longer matches {}. {}; or remove that tree, if it is damaged or another sector's",
        path_of(kind, i).string(), source, remedy));
  }
}

}  // namespace weir::detail
