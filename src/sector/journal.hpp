// Lets an encoding in place be cut short at any moment and run again.
//
// The file has 8 little-endian bytes for each block of the replica: 0, or the XXH3 hash of the
// block's data with its lowest bit set. That is on the disk before the block is overwritten. So
// whatever a block then holds, it can be told whether that is the data, the replica, or some of
// each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "sector/blocks.hpp"
#include "sector/file.hpp"

namespace weir::detail {

/// Reads what an earlier run has recorded, and drafts this run's.
class encoding_journal {
 public:
  static constexpr const char* name = "weir-encoding-v1.journal";
  using entry = std::uint64_t;

  /// It writes nothing.
  encoding_journal(const path& cache, const sector_layout& layout);

  static entry entry_for(nodes data);
  /// Turns a block that is encoded, wholly or in parts, back into the data that has that entry.
  /// False if it is no such block.
  static bool restore(std::span<node> block, nodes keys, entry recorded);
  /// Also what a run that was cut short has left of a draft.
  static void remove_from(const path& cache);

  [[nodiscard]] const path& where() const { return where_; }
  /// For `count` nodes from `first` on.
  [[nodiscard]] std::vector<entry> earlier_entries(std::size_t first, std::size_t count) const;

  void prepare();
  void record(std::span<const entry> entries, std::size_t first) const;
  /// Once this returns, the recorded blocks may be overwritten.
  void publish() { draft_->publish(); }

 private:
  const sector_layout& layout_;
  path where_;
  std::optional<file> earlier_;
  std::optional<draft_file> draft_;
};

}  // namespace weir::detail
