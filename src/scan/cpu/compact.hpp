// A selection's loops, in the best vector instructions that this processor has.
#pragma once

#include <cstddef>

#include "core/sizes.hpp"

namespace weir::detail {

struct compaction {
  const std::byte* in;  ///< Null for indices.
  const std::byte* flags;
  extent items;  ///< Of those two.
  std::byte* out;
  std::size_t kept;  ///< Just so many are written. At least as many are flagged.
  std::size_t item_bytes;
};

std::size_t count_flags(const std::byte* flags, std::size_t count);
void compact(const compaction& job);

}  // namespace weir::detail
