#pragma once

#include <cstddef>

#include "scan/engine.hpp"

namespace weir::detail {

/// A `scan_job` in memory that the host can address.
struct host_scan {
  any_item initial;
  const std::byte* in;
  std::byte* out;
  std::byte* total;
  std::byte* workspace;
  std::size_t count;
  std::size_t item_bytes;
  bool inclusive;
  bool has_initial;
  scan_input input;
  unsigned threads;

  /// Does it now, on all cores where that pays. How items are grouped depends only on the count.
  void run(const host_operator& combine) const;
};

}  // namespace weir::detail
