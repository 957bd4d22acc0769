#pragma once

#include <cstddef>

namespace weir::standin {

constexpr int threads_per_multiprocessor(int capability = 90) {
  if (capability == 75) return 1024;
  return (capability > 80 && capability < 90) || capability >= 110 ? 1536 : 2048;
}

/// What some real machines do, beyond the documentation.
struct quirks {
  /// As under WSL2: `cuMemCreate` takes the flag for RDMA, and `cuMemSetAccess` then fails.
  bool rdma_pages_fail_late = false;
  bool all_pages_fail_late = false;
  /// Of the whole machine. Each mapping takes one for each GPU that is granted.
  std::size_t most_mappings = 524'288;
};

}  // namespace weir::standin
