// A pool as PyTorch's snapshots see it. They know no block with two addresses, so a stitched block
// has memory of its own there, which the places of its pieces lack.
#pragma once

#include <vector>

#include "core/locks.hpp"
#include "memory/pool/observer.hpp"
#include "pytorch/bridge.hpp"

namespace weir::python {

std::vector<stretch> stretches_of(const detail::pool_layout& pool);

class change_log final : public detail::pool_observer {
 public:
  void note(const detail::pool_event& event) override;
  /// Those since the last call.
  std::vector<change> take();

 private:
  detail::brief_lock lock_;
  std::vector<change> changes_;
};

}  // namespace weir::python
