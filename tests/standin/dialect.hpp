// As much of CUDA C++ as the kernels use, for the host's compiler.
#pragma once

#include <cstdio>
#include <cstdlib>

#include "standin/lanes.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier)
#define __global__
#define __device__
#define __launch_bounds__(...)
#define __shared__ static __attribute__((section("block_shared")))

using weir::standin::blockDim;
using weir::standin::blockIdx;
using weir::standin::dynamic_shared;
using weir::standin::gridDim;
using weir::standin::threadIdx;

inline void __syncthreads() {
  weir::standin::meet_block(false);
}

inline int __syncthreads_or(bool vote) {
  return weir::standin::meet_block(vote) ? 1 : 0;
}

inline unsigned __shfl_sync(unsigned /*whole_warp*/, unsigned value, int source) {
  return weir::standin::meet_warp(value)[source];
}

inline unsigned __shfl_up_sync(unsigned /*whole_warp*/, unsigned value, unsigned distance) {
  const unsigned lane = threadIdx.x % 32;
  return weir::standin::meet_warp(value)[lane >= distance ? lane - distance : lane];
}

inline unsigned __ballot_sync(unsigned /*whole_warp*/, bool vote) {
  const unsigned* const votes = weir::standin::meet_warp(vote ? 1 : 0);
  unsigned bits = 0;
  for (unsigned i = 0; i < 32; ++i) bits |= votes[i] << i;
  return bits;
}

inline int __popc(unsigned bits) {
  return __builtin_popcount(bits);
}

inline int __ffs(int bits) {
  return __builtin_ffs(bits);
}

inline void __nanosleep(unsigned /*nanoseconds*/) {
  weir::standin::pause_lane();
}

[[noreturn]] inline void __trap() {
  std::fputs("stand-in CUDA driver: a kernel traps\n", stderr);
  std::abort();
}
// NOLINTEND(bugprone-reserved-identifier)

template <class T>
T atomicAdd(T* sum, T more) {
  *sum += more;
  return *sum - more;
}
