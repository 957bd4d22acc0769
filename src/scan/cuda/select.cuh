// The kernel around select_runs.h.
#pragma once

#include <weir/detail/scan_shape.hpp>

namespace weir::detail::cuda_select {

using weir_count = unsigned long long;

#define WEIR_FUNCTION __device__ inline
#define WEIR_GLOBAL
#define WEIR_LOCAL
#define WEIR_BARRIER __syncthreads()
#define WEIR_GROUP blockIdx.x
#define WEIR_LANE threadIdx.x
#define WEIR_LANES cuda_tile::lanes
#define WEIR_POPCOUNT(bits) static_cast<unsigned>(__popc(bits))
#define WEIR_ALONE false
#include <weir/detail/runs.h>

#include "scan/select_runs.h"
#undef WEIR_FUNCTION
#undef WEIR_GLOBAL
#undef WEIR_LOCAL
#undef WEIR_BARRIER
#undef WEIR_GROUP
#undef WEIR_LANE
#undef WEIR_LANES
#undef WEIR_POPCOUNT
#undef WEIR_ALONE

// NOLINTBEGIN(modernize-avoid-c-arrays,misc-definitions-in-headers): only kernels.cu has it
extern "C" __global__ void __launch_bounds__(cuda_tile::lanes, 4)
    weir_select(const char* in, const unsigned char* flags, char* out, char* selected,
                const char* counted, weir_count* partials, weir_selection given) {
  __shared__ unsigned masks[cuda_tile::lanes];
  __shared__ weir_count sums[cuda_tile::lanes + cuda_tile::lanes / 16];
  weir_select_run({in, flags, out, given}, partials, counted, selected, masks, sums);
}
// NOLINTEND(modernize-avoid-c-arrays,misc-definitions-in-headers)

}  // namespace weir::detail::cuda_select
