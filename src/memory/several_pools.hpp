#pragma once

#include <span>

#include <weir/pool.hpp>

namespace weir::detail {

// As `pool::sleep` and `pool::wake`, for pools that serve one program. A label needs a block in
// only one of them, and none sleeps before all have done their work, which may reach the others'
// blocks.
void sleep_together(std::span<pool* const> pools, const sleep_options& options);
void wake_together(std::span<pool* const> pools, const wake_options& options);

}  // namespace weir::detail
