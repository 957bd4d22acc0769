#include "poseidon/scalar.hpp"

namespace weir::detail::poseidon_scalar {

extern "C" __global__ void weir_poseidon_hash(const unsigned* steps, const unsigned* in,
                                              unsigned* out, unsigned* fault, u64 count,
                                              unsigned arity, u64 hash_stride, u64 input_stride) {
  const u64 i = u64{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= count) return;
  if (hash_nodes(steps, in, out, i, count, arity, hash_stride, input_stride) != 0) *fault = 1;
}

extern "C" __global__ void weir_poseidon_add(const unsigned* data, const unsigned* keys,
                                             unsigned* out, unsigned* fault, u64 count) {
  const u64 i = u64{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count && add_node(data, keys, out, i) != 0) *fault = 1;
}

}  // namespace weir::detail::poseidon_scalar
