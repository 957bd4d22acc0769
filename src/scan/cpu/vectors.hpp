#pragma once

#include <memory>

#include "scan/builtin.hpp"

namespace weir::detail {

/// In the best vector instructions that this processor has.
std::shared_ptr<const host_operator> make_vector_operator(builtin_scan which);

/// Turns narrow input into the items of a sum, which have 4 or 8 bytes.
void widen_items(scan_input input, std::size_t item_bytes, const void* in, void* out,
                 std::size_t count);

}  // namespace weir::detail
