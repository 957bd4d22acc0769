#pragma once

#include <cstddef>

#include <weir/sharing.hpp>

namespace weir::detail {

class pool_state;

shared_buffer allocate_shared(pool_state& from, std::size_t bytes, const stream& on);

}  // namespace weir::detail
