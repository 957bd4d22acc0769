// Inclusive sums on one core, as a user would write them for their own processor.
#pragma once

#include <cstddef>

namespace weir::bench {

/// For `std::int32_t` and `float`.
template <class T>
struct native_loops {
  static void with_openmp(const T* in, T* out, std::size_t count);
  /// In AVX-512 or AVX2, and as a plain loop without them.
  static void with_intrinsics(const T* in, T* out, std::size_t count);
};

}  // namespace weir::bench
