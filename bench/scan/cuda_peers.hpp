#pragma once

#include <cstddef>

struct CUstream_st;

namespace weir::bench {

/// Inclusive sums and selection in CUB and Thrust, for `std::int32_t` and `float`.
template <class T>
struct cuda_peers {
  const T* in;
  T* out;
  std::size_t count;
  CUstream_st* stream;

  /// With null, gives the bytes of storage that it needs and does nothing else.
  std::size_t with_cub(void* storage, std::size_t bytes) const;
  std::size_t select_with_cub(void* storage, std::size_t bytes, const void* flags,
                              void* selected) const;
  void with_thrust() const;
  void copy() const;
};

}  // namespace weir::bench
