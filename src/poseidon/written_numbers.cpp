#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include <weir/error.hpp>

#include "poseidon/scalar.hpp"
#include "poseidon/step_words.hpp"

namespace weir::detail {
namespace {

namespace narrow = poseidon_scalar;
using word_list = std::vector<std::uint32_t>;

std::uint64_t limb_in(const field& number, int index, int bits) {
  const auto words = std::bit_cast<std::array<std::uint32_t, 8>>(number.to_node());
  std::uint64_t limb = 0;
  for (int i = 0; i < 8; ++i)
    limb |= narrow::moved_bits(words.at(static_cast<std::size_t>(i)), 32 * i, bits * index);
  return limb & ((std::uint64_t{1} << bits) - 1);
}

void append_wide(word_list& to, std::uint64_t value) {
  to.push_back(static_cast<std::uint32_t>(value));
  to.push_back(static_cast<std::uint32_t>(value >> 32));
}

/// Limbs as they are, in one word each or two.
written_numbers write_plainly(const hash_step& step, int bits, int key_limbs, int factor_limbs) {
  const auto append = [&](word_list& to, const field& number, int count) {
    for (int i = 0; i < count; ++i) {
      append_wide(to, limb_in(number, i, bits));
      if (bits <= 32) to.pop_back();
    }
  };
  written_numbers made;
  append(made.key, step.key, key_limbs);
  for (const hash_step::term& each : step.terms) append(made.factors, each.factor, factor_limbs);
  return made;
}

constexpr std::int64_t limb_radix = std::int64_t{1} << narrow::limb_bits;
using signed_limbs = std::array<std::int64_t, narrow::limbs>;

/// Each is as near to 0 as it can be, which halves the range of a column.
signed_limbs signed_limbs_of(const field& number) {
  signed_limbs limbs{};
  std::int64_t carry = 0;
  for (std::size_t i = 0; i < limbs.size(); ++i) {
    limbs[i] =
        static_cast<std::int64_t>(limb_in(number, static_cast<int>(i), narrow::limb_bits)) + carry;
    carry = limbs[i] > limb_radix / 2 ? 1 : 0;
    limbs[i] -= carry * limb_radix;
  }
  return limbs;
}

void append_karatsuba_operands(word_list& to, const signed_limbs& limbs) {
  std::array<narrow::limb, narrow::limbs> words{};
  std::copy(limbs.begin(), limbs.end(), words.begin());
  for (int outer = 0; outer < 6; ++outer) {
    std::array<narrow::limb, 3> third{};
    for (std::size_t i = 0; i < 3; ++i) third[i] = narrow::karatsuba_operand(&words[i], 3, outer);
    for (int inner = 0; inner < 6; ++inner)
      to.push_back(narrow::karatsuba_operand(third.data(), 1, inner));
  }
}

/// How far a column's products can add up on either side of 0, in units of 2^29.
struct column_reach {
  std::int64_t below = 0;
  std::int64_t above = 0;
};

/// See `sum_of_products` in limbs29.h.
written_numbers write_for_karatsuba(const hash_step& step) {
  written_numbers made;
  std::array<column_reach, narrow::columns - 1> reach{};
  for (const hash_step::term& each : step.terms) {
    const signed_limbs limbs = signed_limbs_of(each.factor);
    append_karatsuba_operands(made.factors, limbs);
    for (std::size_t i = 0; i < limbs.size(); ++i) {
      for (std::size_t j = 0; j < limbs.size(); ++j) {
        // A value is below 2^256, so its last limb is a 32nd of the others.
        const std::int64_t most = std::abs(limbs[i]) / (j + 1 == limbs.size() ? 32 : 1) + 1;
        (limbs[i] < 0 ? reach.at(i + j).below : reach.at(i + j).above) += most;
      }
    }
  }
  // What lifts a column is borrowed from the next. The last needs no lift, as the sum has no sign.
  constexpr std::int64_t room = (std::int64_t{1} << 35) - (std::int64_t{1} << 32);
  std::int64_t borrowed = 0;
  for (std::size_t k = 0; k < reach.size(); ++k) {
    const std::int64_t lift = k + 1 < reach.size() ? reach[k].below + borrowed / limb_radix + 1 : 0;
    if (lift + reach[k].above > room) throw error("a dot product of the hash could overflow");
    append_wide(made.key, limb_in(step.key, static_cast<int>(k), narrow::limb_bits) +
                              (static_cast<std::uint64_t>(lift) << narrow::limb_bits) -
                              static_cast<std::uint64_t>(borrowed));
    borrowed = lift;
  }
  return made;
}

}  // namespace

written_numbers write_numbers(const hash_step& step, limb_form form) {
  if (form == limb_form::bits_52) return write_plainly(step, 52, 5, step.small ? 1 : 5);
  if (!step.small) return write_for_karatsuba(step);
  return write_plainly(step, narrow::limb_bits, narrow::limbs, narrow::small_limbs);
}

}  // namespace weir::detail
