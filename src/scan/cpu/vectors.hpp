#pragma once

#include <memory>

#include "scan/builtin.hpp"

namespace weir::detail {

/// In the best vector instructions that this processor has.
std::shared_ptr<const host_operator> make_vector_operator(builtin_scan which);

}  // namespace weir::detail
