// Include this before Highway.
#pragma once

// The kernels need vectors whose width is known at compile time. AVX-512 is left out because it has
// never been tested, and SSSE3 without SSE4 is of no interest.
#define HWY_DISABLED_TARGETS \
  (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | HWY_SSSE3 | HWY_AVX3 | HWY_AVX3_DL)
