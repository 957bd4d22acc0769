// arithmetic.h with one hash at a time, for CUDA and the host.
#pragma once

#include "poseidon/macros.hpp"

namespace weir::detail::poseidon_scalar {

using u64 = unsigned long long;
using limb = unsigned;
using wide = u64;
constexpr unsigned ways = 1;

WEIR_FUNCTION wide product(limb a, limb b) {
#if defined(__CUDA_ARCH__)
  // nvcc would multiply half of these as 64 bits by 64.
  wide result;
  asm("mul.wide.u32 %0, %1, %2;" : "=l"(result) : "r"(a), "r"(b));
  return result;
#else
  return wide{a} * b;
#endif
}

// clang-format off
WEIR_FUNCTION wide widen(limb a) { return a; }
WEIR_FUNCTION wide wide_of(unsigned word) { return word; }
WEIR_FUNCTION wide times(limb a, unsigned word) { return product(a, word); }
WEIR_FUNCTION limb low(wide a) { return static_cast<limb>(a) & 0x1FFFFFFF; }
WEIR_FUNCTION wide high(wide a) { return a >> 29; }
WEIR_FUNCTION limb gather(const u64* lanes) { return static_cast<limb>(*lanes); }
WEIR_FUNCTION void spill(u64* lanes, limb a) { *lanes = a; }
// clang-format on

#include "poseidon/arithmetic.h"

}  // namespace weir::detail::poseidon_scalar
