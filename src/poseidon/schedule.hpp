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

  /// The factors are below 2^58, and the sum is divided by that and not by 2^261.
  bool small;
  field key;
  std::vector<term> terms;
};

/// The last step's sum is the digest.
std::vector<hash_step> schedule_hash(const permutation& rules);

/// The steps in the words that `run_steps` of arithmetic.h reads. Defined in steps.cpp.
const std::vector<std::uint32_t>& step_words(std::size_t arity);

}  // namespace weir::detail
