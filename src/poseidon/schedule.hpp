// A hash as a list of steps, each a dot product of earlier values and perhaps its fifth power.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "poseidon/permutation.hpp"

namespace weir::detail {

/// Values are numbered: first the inputs, and then two for each step, its sum and the fifth power.
struct hash_step {
  struct term {
    std::size_t value;
    field factor;
  };

  /// The factors are below 2^48, and the sum is divided by the small radix.
  bool small;
  field key;
  std::vector<term> terms;
};

/// What a kernel's reductions divide by, as powers of two.
struct radices {
  std::uint64_t full;
  std::uint64_t small;
};

/// The last step's sum is the digest.
std::vector<hash_step> schedule_hash(const permutation& rules, radices kernel);

}  // namespace weir::detail
