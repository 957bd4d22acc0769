// Lets an encoding in place be cut short at any moment and run again.
//
// The file has 8 little-endian bytes for each block of the replica: 0, or the XXH3 hash of the
// block's data with its lowest bit set. That is on the disk before the block is overwritten. So
// whatever a block then holds, it can be told whether that is the data, the replica, or some of
// each.
#pragma once

#include <cstddef>
#include <span>

#include "sector/file.hpp"
#include "sector/layout.hpp"

namespace weir::detail {

class encoding_journal {
 public:
  static constexpr const char* name = "weir-encoding-v1.journal";
  /// Of a block, unless a base tree is smaller. Calls are for whole blocks.
  static constexpr std::size_t most_block_nodes = 128;

  /// Makes it if it is missing.
  encoding_journal(const path& cache, const sector_layout& layout);

  /// Turns what the replica holds from node `first` on back into the data. Throws
  /// `weir::invalid_argument` for a block that is neither the recorded data nor its encoding.
  void restore(std::span<node> held, std::span<const node> keys, std::size_t first) const;
  /// Once this returns, those nodes may be overwritten.
  void record(std::span<const node> data, std::size_t first) const;

 private:
  file file_;
  std::size_t block_nodes_;
};

}  // namespace weir::detail
