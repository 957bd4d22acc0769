#include "sector/spot_checks.hpp"

#include <fmt/core.h>

#include <weir/error.hpp>

#include "poseidon/permutation.hpp"

namespace weir::detail {
namespace {

/// The plain hash takes as long as a hundred of a kernel's, so small parts are not all sampled.
constexpr std::size_t least_nodes_between_samples = std::size_t{1} << 16;

}  // namespace

spot_checks::spot_checks(const sector_layout& layout, std::string device_name)
    : layout_(layout),
      device_name_(std::move(device_name)),
      expected_(tree_kinds.size() * (layout.height + 1)) {}

std::optional<spot_checks::expectation>& spot_checks::expected(tree_kind kind, std::size_t row) {
  return expected_[row * tree_kinds.size() + static_cast<std::size_t>(kind)];
}

void spot_checks::check_columns(nodes labels, const tree_part& digests) {
  const std::size_t count = digests.made.size();
  const std::size_t sample = random_() % count;
  std::vector<node> column;
  for (std::size_t at = sample; at < labels.size(); at += count) column.push_back(labels[at]);
  if (hash_plainly(column) != digests.made[sample]) {
    report_mismatch(fmt::format("hash of column {}", digests.first + sample));
  }
}

void spot_checks::check(const tree_part& part) {
  std::optional<expectation>& here = expected(part.kind, part.row);
  if (here && here->index < part.first + part.made.size()) {
    if (part.made[here->index - part.first] != here->value) {
      report_mismatch(fmt::format("node {} in row {} of {}", here->index, part.row,
                                  part.kind == tree_kind::columns ? "tree-c" : "tree-r-last"));
    }
    here.reset();
  }
  if (part.row == layout_.height || part.first % least_nodes_between_samples != 0) return;
  std::optional<expectation>& above = expected(part.kind, part.row + 1);
  if (above) return;
  const std::size_t parent = random_() % (part.made.size() / 8);
  above = {part.first / 8 + parent, hash_plainly(part.made.subspan(8 * parent, 8))};
}

void spot_checks::report_mismatch(const std::string& what) const {
  throw error(fmt::format("{} and the host disagree on the {}; run this again on another device",
                          device_name_, what));
}

}  // namespace weir::detail
