// A schedule in the words that `run_steps` of steps.h reads.
#pragma once

#include <cstdint>
#include <vector>

#include "poseidon/schedule.hpp"

namespace weir::detail {

/// Which of limbs29.h and limbs52.h a kernel has.
enum class limb_form { bits_29, bits_52 };

/// A step's numbers as that kernel wants them.
struct written_numbers {
  std::vector<std::uint32_t> key;
  std::vector<std::uint32_t> factors;
};

/// Throws `weir::error` if the kernel's sums could overflow.
written_numbers write_numbers(const hash_step& step, limb_form form);

/// They must start at a multiple of 16 bytes, and have such a length.
const std::vector<std::uint32_t>& step_words(std::size_t arity, limb_form form);

}  // namespace weir::detail
