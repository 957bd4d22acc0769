// The hash in each kind of vector instructions.
#pragma once

#include <cstdint>

namespace weir::detail {

/// A `hash_job` at the host's addresses.
struct host_hashes {
  const unsigned* steps;  ///< For the kernel's `limb_form`.
  const unsigned* in;
  unsigned* out;
  std::uint32_t arity;
  std::uint64_t hash_stride;
  std::uint64_t input_stride;
};

// Each does the hashes from `first` up to `end` now, and gives whether a node was outside the
// field.

/// With limbs of 29 bits, in the widest vectors that this processor has.
bool hash_in_vectors(const host_hashes& job, std::uint64_t first, std::uint64_t end);

using host_kernel = bool (*)(const host_hashes& job, std::uint64_t first, std::uint64_t end);

/// With limbs of 52 bits. Null unless this processor has AVX-512 IFMA.
[[nodiscard]] host_kernel ifma_kernel();

}  // namespace weir::detail
