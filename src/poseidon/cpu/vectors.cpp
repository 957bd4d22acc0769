// arithmetic.h in Highway, which includes this file once for each instruction set.

#include "poseidon/cpu/vectors.hpp"

#include "core/vector_targets.hpp"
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
using halves = hn::ScalableTag<std::uint32_t>;
using wide = hn::Vec<wides>;
using limb = wide;
constexpr unsigned ways = hn::MaxLanes(wides());

// clang-format off
WEIR_FUNCTION wide widen(limb a) { return a; }
WEIR_FUNCTION wide wide_of(unsigned word) { return hn::Set(wides(), word); }
WEIR_FUNCTION wide product(limb a, limb b) {
  return hn::MulEven(hn::BitCast(halves(), a), hn::BitCast(halves(), b));
}
WEIR_FUNCTION wide times(limb a, unsigned word) {
  return hn::MulEven(hn::BitCast(halves(), a), hn::Set(halves(), word));
}
WEIR_FUNCTION limb low(wide a) { return hn::And(a, wide_of(0x1FFFFFFF)); }
WEIR_FUNCTION wide high(wide a) { return hn::ShiftRight<29>(a); }
WEIR_FUNCTION limb gather(const u64* lanes) { return hn::LoadU(wides(), lanes); }
WEIR_FUNCTION void spill(u64* lanes, limb a) { hn::StoreU(a, wides(), lanes); }
// clang-format on

#include "poseidon/arithmetic.h"

}  // namespace

bool hash_for_target(const host_hashes& job, u64 first, u64 end) {
  int outside = 0;
  for (; first < end; first += ways) {
    outside |= hash_nodes(job.steps, job.in, job.out, first, end, job.arity, job.hash_stride,
                          job.input_stride);
  }
  return outside != 0;
}

}  // namespace weir::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::detail {

HWY_EXPORT(hash_for_target);

bool host_hashes::run(std::uint64_t first, std::uint64_t end) const {
  return HWY_DYNAMIC_DISPATCH(hash_for_target)(*this, first, end);
}

}  // namespace weir::detail
#endif
