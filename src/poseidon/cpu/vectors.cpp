// limbs29.h in Highway, which includes this file once for each instruction set.

#include <cstring>

#define WEIR_WITH_AVX_512
#include "core/vector_targets.hpp"
#include "poseidon/cpu/kernels.hpp"
#include "poseidon/macros.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "poseidon/cpu/vectors.cpp"
#include <hwy/foreach_target.h>
// This must come after it.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace weir::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using u64 = std::uint64_t;
using wides = hn::ScalableTag<u64>;
constexpr unsigned ways = hn::MaxLanes(wides());
constexpr int limbs = 9;
// Highway's vectors are structs, and GCC keeps a struct of those in memory.
using wide [[gnu::vector_size(ways * sizeof(u64))]] = u64;
using limb = wide;

/// Of the low halves of the lanes.
template <class Half>
WEIR_FUNCTION wide product_of(hn::Vec<hn::ScalableTag<Half>> a, limb b) {
  const auto halves = hn::BitCast(hn::ScalableTag<Half>(), __builtin_bit_cast(hn::Vec<wides>, b));
  return __builtin_bit_cast(wide, hn::MulEven(a, halves));
}

WEIR_FUNCTION wide product(limb a, limb b) {
  return product_of<unsigned>(
      hn::BitCast(hn::ScalableTag<unsigned>(), __builtin_bit_cast(hn::Vec<wides>, a)), b);
}

WEIR_FUNCTION wide times(limb a, unsigned word) {
  return product_of<unsigned>(hn::Set(hn::ScalableTag<unsigned>(), word), a);
}

WEIR_FUNCTION wide times_signed(limb a, unsigned word) {
  return product_of<int>(hn::Set(hn::ScalableTag<int>(), static_cast<int>(word)), a);
}

WEIR_FUNCTION wide wide_at(const unsigned* words) {
  u64 both = 0;
  std::memcpy(&both, words, sizeof(both));
  return wide{} + both;
}

WEIR_FUNCTION limb gather(const u64* lanes) {
  limb all;
  std::memcpy(&all, lanes, sizeof(all));
  return all;
}

// clang-format off
WEIR_FUNCTION wide wide_of(unsigned word) { return wide{} + word; }
WEIR_FUNCTION limb low(wide a) { return a & 0x1FFFFFFF; }
WEIR_FUNCTION limb complement(wide a) { return low(~a); }
WEIR_FUNCTION wide high(wide a) { return a >> 29; }
WEIR_FUNCTION void spill(u64* lanes, limb a) { std::memcpy(lanes, &a, sizeof(a)); }
// clang-format on

#include "poseidon/slots.h"
// These two must come after it, in this order.
#include "poseidon/limbs29.h"
#include "poseidon/steps.h"
// And this one last.
#include "poseidon/cpu/range.h"

}  // namespace

bool hash_for_target(const host_hashes& job, u64 first, u64 end) {
  return hash_range(job, first, end);
}

}  // namespace weir::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::detail {

HWY_EXPORT(hash_for_target);

bool hash_in_vectors(const host_hashes& job, std::uint64_t first, std::uint64_t end) {
  return HWY_DYNAMIC_DISPATCH(hash_for_target)(job, first, end);
}

}  // namespace weir::detail
#endif
