#pragma once

#include <string>

#include <weir/error.hpp>

namespace weir::detail {

/// For the invariant checkers.
inline void require(bool holds, const char* invariant) {
  if (!holds) throw error(std::string("broken invariant: ") + invariant);
}

}  // namespace weir::detail
