#pragma once

#include <cstddef>
#include <string>

#include <weir/error.hpp>

#include "memory/pool/pool_parts.hpp"

namespace weir::detail {

/// Says why a request failed, and what to do about it. `why` replaces the pool's own advice.
out_of_memory describe_shortage(const pool_parts& pool, std::size_t bytes, stream_id asker,
                                const std::string& why);

}  // namespace weir::detail
