#include "sector/journal.hpp"

#include <fcntl.h>

#include <algorithm>
#include <vector>

#define XXH_INLINE_ALL
#include <fmt/core.h>
#include <xxhash.h>

#include <weir/error.hpp>

#include "poseidon/field.hpp"

namespace weir::detail {
namespace {

/// A disk writes this many whole or not at all.
constexpr std::size_t nodes_written_together = 512 / sizeof(node);

std::uint64_t fingerprint(std::span<const node> block) {
  return XXH3_64bits(block.data(), block.size_bytes()) | 1;
}

/// Tries each choice of the parts that were overwritten, from all of them down.
bool restore_block(std::span<node> block, std::span<const node> keys, std::uint64_t recorded) {
  if (recorded == 0 || fingerprint(block) == recorded) return true;
  std::vector<node> tried(block.size());
  for (std::size_t parts = (1U << block.size() / nodes_written_together) - 1; parts != 0; --parts) {
    for (std::size_t i = 0; i < block.size(); ++i) {
      const bool overwritten = (parts >> i / nodes_written_together & 1) != 0;
      tried[i] = overwritten ? subtract_nodes(block[i], keys[i]) : block[i];
    }
    if (fingerprint(tried) == recorded) {
      std::copy(tried.begin(), tried.end(), block.begin());
      return true;
    }
  }
  return false;
}

}  // namespace

encoding_journal::encoding_journal(const path& cache, const sector_layout& layout)
    : file_(cache / name, O_RDWR | O_CREAT),
      block_nodes_(std::min(most_block_nodes, layout.leaves)) {
  file_.reserve(layout.nodes / block_nodes_ * sizeof(std::uint64_t));
  sync_folder_of(file_.where());
}

void encoding_journal::restore(std::span<node> held, std::span<const node> keys,
                               std::size_t first) const {
  std::vector<std::uint64_t> recorded(held.size() / block_nodes_);
  file_.read(std::span(recorded), first / block_nodes_);
  for (std::size_t i = 0; i < recorded.size(); ++i) {
    const std::size_t at = i * block_nodes_;
    if (restore_block(held.subspan(at, block_nodes_), keys.subspan(at), recorded[i])) continue;
    throw invalid_argument(fmt::format(
        "from node {} on, the replica is neither the data that an earlier run saw nor its encoding "
        "with this last layer; put those files back, or remove {} if the replica is unsealed anew",
        first + at, file_.where().string()));
  }
}

void encoding_journal::record(std::span<const node> data, std::size_t first) const {
  std::vector<std::uint64_t> prints;
  for (std::size_t at = 0; at < data.size(); at += block_nodes_) {
    prints.push_back(fingerprint(data.subspan(at, block_nodes_)));
  }
  file_.write(std::span(prints), first / block_nodes_);
  file_.sync();
}

}  // namespace weir::detail
