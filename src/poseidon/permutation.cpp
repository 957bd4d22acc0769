#include "poseidon/permutation.hpp"

#include <algorithm>
#include <bitset>
#include <numeric>
#include <string>

#include <weir/error.hpp>

namespace weir::detail {
namespace {

/// The shift register that the round constants come from.
class grain {
 public:
  grain(std::size_t width, std::size_t partial_rounds) {
    const std::array<std::pair<std::size_t, int>, 7> seed{
        {{1, 2}, {1, 4}, {255, 12}, {width, 12}, {8, 10}, {partial_rounds, 10}, {SIZE_MAX, 30}}};
    for (auto [value, bits] : seed) {
      while (bits-- != 0) push((value >> bits & 1) != 0);
    }
    for (int i = 0; i < 160; ++i) step();
  }

  field next_constant() {
    for (;;) {
      node candidate{};
      for (std::size_t bit = 255; bit-- != 0;) {
        while (!step()) step();
        if (step()) candidate.at(bit / 8) |= static_cast<std::uint8_t>(1U << bit % 8);
      }
      if (in_field(candidate)) return field(candidate);
    }
  }

 private:
  void push(bool bit) {
    bits_ >>= 1;
    bits_[79] = bit;
  }

  bool step() {
    constexpr std::bitset<80> taps(1 | 1ULL << 13 | 1ULL << 23 | 1ULL << 38 | 1ULL << 51 |
                                   1ULL << 62);
    push((bits_ & taps).count() % 2 != 0);
    return bits_[79];
  }

  std::bitset<80> bits_;  // the oldest first
};

}  // namespace

std::size_t arity_index(std::size_t arity) {
  for (std::size_t i = 0; i < poseidon_arities.size(); ++i) {
    if (poseidon_arities.at(i) == arity) return i;
  }
  throw invalid_argument("Poseidon hashes 2, 8 or 11 nodes, and not " + std::to_string(arity));
}

permutation::permutation(std::size_t arity)
    : width(arity + 1),
      partial_rounds(arity == 2 ? 55 : 57),
      tag((std::uint64_t{1} << arity) - 1),
      constants(2 * half_full_rounds + partial_rounds, field_row(width)) {
  field_row reciprocals;
  for (std::size_t i = width; i < 3 * width - 1; ++i) reciprocals.push_back(field(i).inverse());
  for (std::size_t i = 0; i < width; ++i)
    matrix.emplace_back(&reciprocals[i], &reciprocals[i] + width);
  grain source(width, partial_rounds);
  for (field_row& round : constants) {
    for (field& each : round) each = source.next_constant();
  }
}

const permutation& permutation::of(std::size_t arity) {
  static const auto* const all = new std::array{permutation(2), permutation(8), permutation(11)};
  return all->at(arity_index(arity));
}

field fifth_power(const field& value) {
  const field square = value * value;
  return square * square * value;
}

field dot_product(const field_row& a, const field_row& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), field());
}

void solve_in_place(std::vector<field_row>& rows, std::size_t unknowns) {
  for (std::size_t column = 0; column < unknowns; ++column) {
    std::size_t pivot = column;
    while (rows.at(pivot)[column] == field()) ++pivot;
    field_row& chosen = rows[column];
    chosen.swap(rows[pivot]);
    const field scale = chosen[column].inverse();
    for (field& each : chosen) each = each * scale;
    for (field_row& row : rows) {
      const field times = row[column];
      if (&row == &chosen || times == field()) continue;
      for (std::size_t i = column; i < row.size(); ++i) row[i] = row[i] - times * chosen[i];
    }
  }
}

node hash_plainly(std::span<const node> inputs) {
  const permutation& rules = permutation::of(inputs.size());
  field_row state{rules.tag};
  for (const node& each : inputs) state.emplace_back(each);
  field_row boxed(rules.width);
  for (std::size_t round = 0; round < rules.constants.size(); ++round) {
    const bool full = round < half_full_rounds || round >= half_full_rounds + rules.partial_rounds;
    for (std::size_t i = 0; i < rules.width; ++i) {
      const field keyed = state[i] + rules.constants[round][i];
      boxed[i] = full || i == 0 ? fifth_power(keyed) : keyed;
    }
    for (std::size_t i = 0; i < rules.width; ++i) state[i] = dot_product(rules.matrix[i], boxed);
  }
  return state[1].to_node();
}

}  // namespace weir::detail
