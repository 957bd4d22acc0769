#include "sector/layout.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <vector>

#include <fmt/core.h>

#include <weir/error.hpp>

#include "core/numbers.hpp"
#include "core/sizes.hpp"
#include "poseidon/permutation.hpp"

namespace weir::detail {
namespace {

constexpr std::array sector_sizes{2 * kib,  4 * kib,   16 * kib, 32 * kib, 8 * mib,
                                  16 * mib, 512 * mib, gib,      32 * gib, 64 * gib};
constexpr std::array<std::size_t, 10> base_tree_counts{1, 2, 8, 16, 1, 2, 1, 2, 8, 16};

std::size_t base_trees_for(std::size_t sector_bytes) {
  std::string all;
  for (std::size_t i = 0; i < sector_sizes.size(); ++i) {
    if (sector_sizes.at(i) == sector_bytes) return base_tree_counts.at(i);
    all += (i == 0 ? "" : ", ") + format_bytes(sector_sizes.at(i));
  }
  throw invalid_argument(
      fmt::format("no sector has {} bytes; the sizes are {}", sector_bytes, all));
}

const char* store_id(tree_kind kind) {
  return kind == tree_kind::columns ? "tree-c" : "tree-r-last";
}

}  // namespace

std::size_t rows_to_discard_of_this_cluster() {
  const char* const name = "FIL_PROOFS_ROWS_TO_DISCARD";
  const char* const text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): weir sets none
  if (text == nullptr || *text == 0) return sector_layout::usual_rows_to_discard;
  if (const auto count = parse_number<std::size_t>(text)) return *count;
  throw invalid_argument(fmt::format(R"({}: "{}" is not a count)", name, text));
}

sector_layout::sector_layout(std::size_t sector_bytes, std::optional<std::size_t> layer_count)
    : nodes(sector_bytes / sizeof(node)),
      layers(layer_count.value_or(sector_bytes >= 32 * gib ? 11 : 2)),
      base_trees(base_trees_for(sector_bytes)),
      leaves(nodes / base_trees),
      height(static_cast<std::size_t>(std::countr_zero(leaves)) / 3) {
  if (std::count(poseidon_arities.begin(), poseidon_arities.end(), layers) == 0) {
    throw invalid_argument(fmt::format("a sector has 2, 8 or 11 layers, and not {}", layers));
  }
}

std::size_t sector_layout::first_stored_row(tree_kind kind) const {
  if (kind == tree_kind::columns) return 0;
  return height <= 2 ? height : std::min(rows_to_discard, height - 1) + 1;
}

std::size_t sector_layout::row_start(tree_kind kind, std::size_t row) const {
  std::size_t start = 0;
  for (std::size_t below = first_stored_row(kind); below < row; ++below) start += row_length(below);
  return start;
}

std::size_t sector_layout::hashes_in_a_tree() const {
  const std::size_t above_the_base = base_trees / 8 + (base_trees == 2 || base_trees == 16 ? 1 : 0);
  return base_trees * (leaves - 1) / 7 + above_the_base;
}

std::string sector_layout::layer_name(std::size_t layer) {
  return fmt::format("sc-02-data-layer-{}.dat", layer + 1);
}

std::string sector_layout::tree_name(tree_kind kind, std::size_t base_tree) const {
  return fmt::format("sc-02-data-{}{}.dat", store_id(kind),
                     base_trees == 1 ? "" : fmt::format("-{}", base_tree));
}

std::string sector_layout::t_aux(const std::string& cache_path) const {
  std::string record;
  const auto number = [&](std::uint64_t value) {
    record.append(std::bit_cast<std::array<char, 8>>(value).data(), 8);
  };
  const auto store = [&](const std::string& id, std::size_t size, std::size_t discarded) {
    for (const std::string& text : {cache_path, id}) {
      number(text.size());
      record += text;
    }
    record += '\1';
    number(size);
    number(discarded);
  };
  number(layers);
  for (std::size_t i = 1; i <= layers; ++i) store(fmt::format("layer-{}", i), nodes, 0);
  store("tree-d", 2 * nodes - 1, 0);
  const std::size_t tree_nodes = stored_nodes(tree_kind::columns);
  store(store_id(tree_kind::replica), tree_nodes, first_stored_row(tree_kind::replica) - 1);
  store(store_id(tree_kind::columns), tree_nodes, 0);
  return record;
}

node sector_layout::root_of(std::span<const node> base_roots) {
  std::vector<node> row(base_roots.begin(), base_roots.end());
  while (row.size() > 1) {
    const std::size_t arity = std::min<std::size_t>(row.size(), 8);
    for (std::size_t i = 0; i < row.size() / arity; ++i) {
      row[i] = hash_plainly(std::span(row).subspan(i * arity, arity));
    }
    row.resize(row.size() / arity);
  }
  return row[0];
}

}  // namespace weir::detail
