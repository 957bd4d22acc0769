#pragma once

#include <cstddef>
#include <memory>

#include "device/backend.hpp"

namespace weir::detail {

/// Addresses without memory, which start at a multiple of `alignment`. Null if there are none.
std::unique_ptr<region> reserve_cpu_range(std::shared_ptr<device_state> device, std::size_t bytes,
                                          std::size_t alignment, void* hint);

}  // namespace weir::detail
