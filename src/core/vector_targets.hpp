// Include this before Highway. Define WEIR_WITH_AVX_512 first for code that gains by it.
#pragma once

#if defined(WEIR_WITH_AVX_512)
#define WEIR_UNUSED_AVX_512 HWY_AVX3_DL
#else
#define WEIR_UNUSED_AVX_512 (HWY_AVX3 | HWY_AVX3_DL)
#endif

// The kernels need vectors whose width is known at compile time, and SSSE3 without SSE4 is of no
// interest.
#define HWY_DISABLED_TARGETS \
  (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | HWY_SSSE3 | WEIR_UNUSED_AVX_512)
