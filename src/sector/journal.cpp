#include "sector/journal.hpp"

#include <fcntl.h>

#include <algorithm>

#include "core/sizes.hpp"
#include "poseidon/field.hpp"
#include "sector/fingerprint.hpp"

namespace weir::detail {

encoding_journal::encoding_journal(const path& cache, const sector_layout& layout)
    : layout_(layout), where_(cache / name), earlier_(file::if_there(where_, O_RDONLY)) {}

encoding_journal::entry encoding_journal::entry_for(nodes data) {
  return fingerprint(data) | 1;
}

// Tries each choice of the parts that were overwritten, from all of them down.
bool encoding_journal::restore(std::span<node> block, nodes keys, entry recorded) {
  constexpr std::size_t part = 512 / sizeof(node);  // a disk writes so many whole or not at all
  if (entry_for(block) == recorded) return true;
  if (!std::all_of(block.begin(), block.end(), in_field)) return false;
  std::vector<node> tried(block.size());
  for (std::size_t parts = (1U << block.size() / part) - 1; parts != 0; --parts) {
    for (std::size_t i = 0; i < block.size(); ++i) {
      tried[i] = (parts >> i / part & 1) != 0 ? subtract_nodes(block[i], keys[i]) : block[i];
    }
    if (entry_for(tried) == recorded) {
      std::copy(tried.begin(), tried.end(), block.begin());
      return true;
    }
  }
  return false;
}

void encoding_journal::remove_from(const path& cache) {
  remove_file(draft_file::name_for(cache / name));
  remove_file(cache / name);
}

std::vector<encoding_journal::entry> encoding_journal::earlier_entries(std::size_t first,
                                                                       std::size_t count) const {
  std::vector<entry> entries(count / layout_.block_nodes());
  if (!earlier_) return entries;
  const std::size_t start = first / layout_.block_nodes();
  const std::size_t stored = excess(earlier_->size() / sizeof(entry), start);
  earlier_->read(std::span(entries).first(std::min(entries.size(), stored)), start);
  return entries;
}

void encoding_journal::prepare() {
  draft_.emplace(where_, layout_.nodes / layout_.block_nodes() * sizeof(entry));
}

void encoding_journal::record(std::span<const entry> entries, std::size_t first) const {
  draft_->write(entries, first / layout_.block_nodes());
}

}  // namespace weir::detail
