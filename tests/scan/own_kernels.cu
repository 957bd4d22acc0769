#include <weir/cuda_scan.cuh>

#include "items.hpp"

// Each is named by the size of its item.
WEIR_SCAN_KERNEL(compose_1, unsigned char, weir::test::compose)
WEIR_SCAN_KERNEL(compose_12, weir::test::odd_sized, weir::test::compose)
WEIR_SCAN_KERNEL(compose_16, weir::test::matrix, weir::test::compose)
WEIR_SCAN_KERNEL(compose_64, weir::test::largest, weir::test::compose)
