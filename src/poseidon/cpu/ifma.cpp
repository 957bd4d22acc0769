// limbs52.h in AVX-512 IFMA. Only the functions with the attribute use those instructions.

#include "poseidon/cpu/kernels.hpp"

#if defined(__x86_64__)

#include <immintrin.h>

#include <cstring>

#include "poseidon/macros.hpp"

#undef WEIR_FUNCTION
#define WEIR_WITH_IFMA [[gnu::target("avx512f,avx512ifma")]]
#define WEIR_FUNCTION [[gnu::always_inline]] WEIR_WITH_IFMA inline

namespace weir::detail {
namespace {

using u64 = std::uint64_t;
constexpr unsigned ways = 16;
constexpr int limbs = 5;

/// Two vectors, since each step of a reduction waits for the one before.
struct wide {
  __m512i first;
  __m512i second;
};
using limb = wide;

// NOLINTBEGIN(portability-simd-intrinsics): Highway 1.0 lacks these instructions
WEIR_FUNCTION wide operator+(wide a, wide b) {
  return {_mm512_add_epi64(a.first, b.first), _mm512_add_epi64(a.second, b.second)};
}

WEIR_FUNCTION wide plus_low(wide sum, limb a, limb b) {
  return {_mm512_madd52lo_epu64(sum.first, a.first, b.first),
          _mm512_madd52lo_epu64(sum.second, a.second, b.second)};
}

WEIR_FUNCTION wide plus_high(wide sum, limb a, limb b) {
  return {_mm512_madd52hi_epu64(sum.first, a.first, b.first),
          _mm512_madd52hi_epu64(sum.second, a.second, b.second)};
}

// GCC 12 warns of an uninitialised value in the form without a mask.
WEIR_FUNCTION wide high(wide a) {
  return {_mm512_maskz_srli_epi64(0xFF, a.first, 52), _mm512_maskz_srli_epi64(0xFF, a.second, 52)};
}

WEIR_FUNCTION wide wide_of(u64 value) {
  const __m512i each = _mm512_set1_epi64(static_cast<long long>(value));
  return {each, each};
}

WEIR_FUNCTION limb gather(const u64* lanes) {
  return {_mm512_loadu_si512(lanes), _mm512_loadu_si512(lanes + ways / 2)};
}

WEIR_FUNCTION void spill(u64* lanes, limb a) {
  _mm512_storeu_si512(lanes, a.first);
  _mm512_storeu_si512(lanes + ways / 2, a.second);
}
// NOLINTEND(portability-simd-intrinsics)

WEIR_FUNCTION wide wide_at(const unsigned* words) {
  u64 both = 0;
  std::memcpy(&both, words, sizeof(both));
  return wide_of(both);
}

#include "poseidon/slots.h"
// These two must come after it, in this order.
#include "poseidon/limbs52.h"
#include "poseidon/steps.h"
// And this one last.
#include "poseidon/cpu/range.h"

WEIR_WITH_IFMA bool hash_for_target(const host_hashes& job, u64 first, u64 end) {
  return hash_range(job, first, end);
}

}  // namespace

host_kernel ifma_kernel() {
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512ifma")) return nullptr;
  return hash_for_target;
}

}  // namespace weir::detail

#else

weir::detail::host_kernel weir::detail::ifma_kernel() {
  return nullptr;
}

#endif
