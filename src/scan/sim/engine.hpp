#pragma once

#include "scan/engine.hpp"

namespace weir::detail {

/// Gives the results that `cpu` does, and declares what it reads and writes.
scan_handle load_sim_scan(const device& owner, item_layout item, bool widens,
                          std::shared_ptr<const host_operator> combine);

}  // namespace weir::detail
