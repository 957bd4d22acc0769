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

// NOLINTBEGIN(bugprone-macro-parentheses): they are types
#define WEIR_SCAN_KERNEL(name, item, combine)                                              \
  extern "C" __global__ void __launch_bounds__(weir::detail::cuda_tile::lanes,             \
                                               sizeof(item) <= 8 ? 4 : 1)                  \
      name(const item* in, item* out, unsigned long long* workspace, item* total,          \
           unsigned long long count, unsigned item_bytes, int mode, int has_initial,       \
           item initial) {                                                                 \
    __shared__ weir::detail::cuda_scan_shared<item> shared;                                \
    if (item_bytes != sizeof(item)) __trap();                                              \
    weir::detail::cuda_scan_block<item, combine>{in, out, total, count, mode, shared}.run( \
        workspace, {initial, has_initial != 0});                                           \
  }
// NOLINTEND(bugprone-macro-parentheses)
