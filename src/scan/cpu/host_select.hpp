#pragma once

#include <cstddef>

namespace weir::detail {

/// A `select_job` in memory that the host can address.
struct host_select {
  const std::byte* in;  ///< Null for indices.
  const std::byte* flags;
  std::byte* out;
  std::byte* workspace;
  std::size_t count;
  std::size_t capacity;  ///< Of the output, in items.
  std::size_t item_bytes;
  unsigned threads;

  /// Does it now, on all cores where that pays, and gives how many are flagged.
  [[nodiscard]] std::size_t run() const;
};

}  // namespace weir::detail
