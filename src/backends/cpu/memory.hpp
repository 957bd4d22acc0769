#pragma once

#include <cstddef>
#include <memory>

#include "device/backend.hpp"

namespace weir::detail {

/// Addresses without memory, which start at a multiple of `alignment`. Null if there are none.
std::unique_ptr<region> reserve_cpu_range(std::shared_ptr<device_state> device, std::size_t bytes,
                                          std::size_t alignment, void* hint);

/// Null if it has no file, or there are no addresses.
std::unique_ptr<region> map_cpu_page(std::shared_ptr<device_state> device, shared_page page);

}  // namespace weir::detail
