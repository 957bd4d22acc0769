// The hash as it is specified.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "poseidon/field.hpp"

namespace weir::detail {

inline constexpr std::array<std::size_t, 3> poseidon_arities{2, 8, 11};
/// Before the partial rounds, and again after them.
inline constexpr std::size_t half_full_rounds = 4;

/// Its place in `poseidon_arities`. Throws `weir::invalid_argument` for any other.
std::size_t arity_index(std::size_t arity);

using field_row = std::vector<field>;

struct permutation {
  explicit permutation(std::size_t arity);
  static const permutation& of(std::size_t arity);

  std::size_t width;
  std::size_t partial_rounds;
  field tag;
  std::vector<field_row> matrix;
  std::vector<field_row> constants;  ///< For each round.
};

field fifth_power(const field& value);
field dot_product(const field_row& a, const field_row& b);

/// Solves for each column past the first `unknowns`, which is left holding its solution in the
/// first `unknowns` rows. There may be more rows than that, if they agree.
void solve_in_place(std::vector<field_row>& rows, std::size_t unknowns);

/// Slow, and shares nothing with the kernels but the constants.
node hash_plainly(std::span<const node> inputs);

}  // namespace weir::detail
