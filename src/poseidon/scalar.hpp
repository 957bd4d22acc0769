// arithmetic.h with one hash at a time, for CUDA and the host.
#pragma once

#include "poseidon/macros.hpp"

namespace weir::detail::poseidon_scalar {

using u64 = unsigned long long;
using limb = unsigned;
using wide = u64;
constexpr unsigned ways = 1;

// clang-format off
WEIR_FUNCTION wide widen(limb a) { return a; }
WEIR_FUNCTION wide wide_of(unsigned word) { return word; }
WEIR_FUNCTION wide product(limb a, limb b) { return wide{a} * b; }
WEIR_FUNCTION wide times(limb a, unsigned word) { return wide{a} * word; }
WEIR_FUNCTION limb low(wide a) { return static_cast<limb>(a) & 0x1FFFFFFF; }
WEIR_FUNCTION wide high(wide a) { return a >> 29; }
WEIR_FUNCTION limb gather(const u64* lanes) { return static_cast<limb>(*lanes); }
WEIR_FUNCTION void spill(u64* lanes, limb a) { *lanes = a; }
// clang-format on

#include "poseidon/arithmetic.h"

}  // namespace weir::detail::poseidon_scalar
