// A scan on CUDA with an operator of your own. In a file that nvcc compiles to a fatbin:
//
//   struct multiply {
//     __device__ matrix operator()(matrix left, matrix right) const;
//   };
//   WEIR_SCAN_KERNEL(products, matrix, multiply)
//
// and then `weir::cuda::make_scan<matrix>(program, "products")`. The item is a trivial type, and
// the operator has no state.
#pragma once

#include <weir/detail/cuda_scan_tile.cuh>

#define WEIR_SCAN_KERNEL(name, item, combine) WEIR_DETAIL_SCAN_KERNEL(name, item, combine, false)

// NOLINTBEGIN(bugprone-macro-parentheses): they are types
#define WEIR_DETAIL_SCAN_KERNEL(name, item, combine, widens)                           \
  extern "C" __global__ void __launch_bounds__(weir::detail::cuda_tile::lanes,         \
                                               sizeof(item) <= 8 ? 4 : 1)              \
      name(const void* in, item* out, unsigned long long* workspace, item* total,      \
           const void* counted, weir::detail::cuda_scan_values given, item initial) {  \
    __shared__ weir::detail::cuda_scan_shared<item> shared;                            \
    if (given.item_bytes != sizeof(item)) __trap();                                    \
    weir::detail::cuda_scan_block<item, combine, widens>{                              \
        in,         out,         total, weir::detail::cuda_true_count(given, counted), \
        given.mode, given.input, shared}                                               \
        .run(workspace, {initial, given.has_initial != 0});                            \
  }
// NOLINTEND(bugprone-macro-parentheses)
