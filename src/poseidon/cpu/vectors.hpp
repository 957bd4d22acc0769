#pragma once

#include <cstdint>

namespace weir::detail {

/// A `hash_job` at the host's addresses.
struct host_hashes {
  const unsigned* steps;
  const unsigned* in;
  unsigned* out;
  std::uint32_t arity;
  std::uint64_t hash_stride;
  std::uint64_t input_stride;

  /// Does those from `first` up to `end` now, in the best vector instructions that this processor
  /// has. Gives whether a node was outside the field.
  [[nodiscard]] bool run(std::uint64_t first, std::uint64_t end) const;
};

}  // namespace weir::detail
