#pragma once

#include <memory>

#include <weir/pool.hpp>

#include "device/backend.hpp"

namespace weir::detail {

/// Makes it if there is none. The caller must hold the device or one of its streams.
std::shared_ptr<pool> share_default_pool(device_state& owner, memory kind);

}  // namespace weir::detail
