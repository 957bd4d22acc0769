#include "sector/layers.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include <weir/error.hpp>

namespace weir::detail {
namespace {

/// The least that a disk loses: 512 bytes.
constexpr std::size_t stretch_nodes = 16;

bool are_zeros(nodes stretch) {
  return std::ranges::all_of(stretch, [](const node& each) { return each == node(); });
}

[[noreturn]] void refuse_zeros(const file& layer, std::size_t first) {
  throw invalid_argument(
      fmt::format("{} has zeros from node {} on, as a crash or a cut copy leaves them. Put a good "
                  "copy of it back, or run PreCommit1 again with the same ticket",
                  layer.name(), first));
}

}  // namespace

zero_check::zero_check(const std::vector<file>& layers) {
  for (const file& each : layers)
    expects_labels_ |= !are_zeros(each.read_one<std::array<node, stretch_nodes>>(0));
}

void zero_check::operator()(const file& layer, nodes read, std::size_t first) const {
  if (!expects_labels_) {
    if (!are_zeros(read)) refuse_zeros(layer, 0);
    return;
  }
  for (std::size_t at = 0; at < read.size(); at += stretch_nodes) {
    if (are_zeros(read.subspan(at, std::min(stretch_nodes, read.size() - at))))
      refuse_zeros(layer, first + at);
  }
  // A copy can be cut at any byte.
  const bool is_cut = read.back() == node() && (first + read.size()) * sizeof(node) == layer.size();
  if (is_cut) refuse_zeros(layer, first + read.size() - 1);
}

}  // namespace weir::detail
