#pragma once

#include <cstdint>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "sector/blocks.hpp"

namespace weir::detail {

inline std::uint64_t fingerprint(nodes block) {
  return XXH3_64bits(block.data(), block.size_bytes());
}

}  // namespace weir::detail
