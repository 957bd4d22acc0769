// limbs52.h with one hash at a time, on any processor. Its functions do what Intel's manual says of
// VPMADD52LUQ and VPMADD52HUQ.
#pragma once

#include <cstdint>

#include "poseidon/cpu/kernels.hpp"
#include "poseidon/macros.hpp"

namespace weir::test::plain_ifma {

using detail::host_hashes;
using u64 = std::uint64_t;
using limb = u64;
using wide = u64;
constexpr unsigned ways = 1;
constexpr int limbs = 5;
constexpr u64 low_52_bits = (u64{1} << 52) - 1;

// clang-format off
WEIR_FUNCTION __uint128_t product(limb a, limb b) { return __uint128_t{a & low_52_bits} * (b & low_52_bits); }
WEIR_FUNCTION wide plus_low(wide sum, limb a, limb b) { return sum + (static_cast<u64>(product(a, b)) & low_52_bits); }
WEIR_FUNCTION wide plus_high(wide sum, limb a, limb b) { return sum + static_cast<u64>(product(a, b) >> 52); }
WEIR_FUNCTION wide high(wide a) { return a >> 52; }
WEIR_FUNCTION wide wide_of(u64 value) { return value; }
WEIR_FUNCTION wide wide_at(const unsigned* words) { return u64{words[1]} << 32 | words[0]; }
WEIR_FUNCTION limb gather(const u64* lanes) { return *lanes; }
WEIR_FUNCTION void spill(u64* lanes, limb a) { *lanes = a; }
// clang-format on

#include "poseidon/slots.h"
// These two must come after it, in this order.
#include "poseidon/limbs52.h"
#include "poseidon/steps.h"
// And this one last.
#include "poseidon/cpu/range.h"

}  // namespace weir::test::plain_ifma
