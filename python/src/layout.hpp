// A pool as PyTorch's snapshots see it. They know no block with two addresses, so a stitched block
// has memory of its own there, which the places of its pieces lack.
#pragma once

#include <vector>

#include "memory/pool/pool_parts.hpp"
#include "pytorch/bridge.hpp"

namespace weir::python {

std::vector<stretch> layout_of(const detail::pool_parts& pool);

/// Use it under the pool's lock.
class change_log final : public detail::pool_observer {
 public:
  explicit change_log(const detail::offset_allocator& blocks) : blocks_(blocks) {}

  bool note(const detail::pool_event& event) noexcept override;

  std::vector<change> changes;

 private:
  const detail::offset_allocator& blocks_;
};

}  // namespace weir::python
