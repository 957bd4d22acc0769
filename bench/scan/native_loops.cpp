// Compiled with -O3 -march=native -fopenmp-simd.

#include "native_loops.hpp"

#include <cstdint>
#include <cstring>

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace weir::bench {
namespace {

#ifdef __AVX512F__
using lanes = __m512i;
#elif defined(__AVX2__)
using lanes = __m256i;
#endif

#ifdef __AVX2__
template <class T>
lanes add(lanes left, lanes right) {
  using typed [[gnu::vector_size(sizeof(lanes))]] = T;
  return reinterpret_cast<lanes>(reinterpret_cast<typed>(left) + reinterpret_cast<typed>(right));
}

/// Only one addition depends on the last vector.
template <class T>
lanes sums_of(lanes items, lanes& carry) {
#ifdef __AVX512F__
  items = add<T>(items, _mm512_maskz_alignr_epi32(0xffff, items, lanes(), 15));
  items = add<T>(items, _mm512_maskz_alignr_epi32(0xffff, items, lanes(), 14));
  items = add<T>(items, _mm512_maskz_alignr_epi32(0xffff, items, lanes(), 12));
  items = add<T>(items, _mm512_maskz_alignr_epi32(0xffff, items, lanes(), 8));
  const lanes total = _mm512_maskz_permutexvar_epi32(0xffff, _mm512_set1_epi32(15), items);
#else
  items = add<T>(items, _mm256_slli_si256(items, 4));
  items = add<T>(items, _mm256_slli_si256(items, 8));
  items = add<T>(items, _mm256_shuffle_epi32(_mm256_permute2x128_si256(items, items, 8), 255));
  const lanes total = _mm256_permutevar8x32_epi32(items, _mm256_set1_epi32(7));
#endif
  items = add<T>(items, carry);
  carry = add<T>(carry, total);
  return items;
}
#endif

}  // namespace

template <class T>
void native_loops<T>::with_openmp(const T* in, T* out, std::size_t count) {
  T sum = 0;
#pragma omp simd reduction(inscan, + : sum)
  for (std::size_t i = 0; i < count; ++i) {
    sum += in[i];
#pragma omp scan inclusive(sum)
    out[i] = sum;
  }
}

template <class T>
void native_loops<T>::with_intrinsics(const T* in, T* out, std::size_t count) {
  std::size_t i = 0;
#ifdef __AVX2__
  constexpr std::size_t width = sizeof(lanes) / sizeof(T);
  lanes carry{};
  for (; i + width <= count; i += width) {
    lanes items;
    std::memcpy(&items, in + i, sizeof items);
    items = sums_of<T>(items, carry);
    std::memcpy(out + i, &items, sizeof items);
  }
#endif
  for (T sum = i != 0 ? out[i - 1] : 0; i < count; ++i) out[i] = sum += in[i];
}

template struct native_loops<std::int32_t>;
template struct native_loops<float>;

}  // namespace weir::bench
