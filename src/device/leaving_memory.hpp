#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "device/lenders.hpp"
#include "device/stream_set.hpp"

namespace weir::detail {

/// Memory whose owner has ended.
struct leaving_memory {
  /// The only reference to what owns it, and refunds it.
  std::shared_ptr<void> owner;
  /// Whether the driver may hold its release until the whole device is idle.
  bool may_stall = false;
  std::size_t bytes = 0;
  /// The limits that it counts against. A request that meets one of them waits for it.
  std::vector<lender_list*> charged_to{};
};

/// Gives it back once its users have passed their epochs, and waits for none of them.
void give_back_after(const stream_set& users, leaving_memory memory) noexcept;

}  // namespace weir::detail
