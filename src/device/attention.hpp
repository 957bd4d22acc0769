#pragma once

#include <atomic>
#include <cstdint>

namespace weir::detail {

/// Counts the captures, labels and simulated graphs in the process. While there are none, an
/// allocation need not look for any of them.
inline std::atomic<std::uint32_t> reasons_for_attention{0};

[[nodiscard]] inline bool allocations_need_attention() {
  return reasons_for_attention.load(std::memory_order_relaxed) != 0;
}

}  // namespace weir::detail
