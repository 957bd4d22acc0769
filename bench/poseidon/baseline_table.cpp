#include <utility>

#include "baseline.hpp"

namespace weir::bench {
namespace {

using detail::field;
using detail::field_row;
using matrix = std::vector<field_row>;

field_row times(const matrix& left, const field_row& right) {
  field_row result;
  for (const field_row& row : left) result.push_back(detail::dot_product(row, right));
  return result;
}

matrix inverse_of(matrix rows) {
  const std::size_t size = rows.size();
  for (std::size_t i = 0; i < size; ++i) {
    rows[i].resize(2 * size);
    rows[i][size + i] = field(1);
  }
  detail::solve_in_place(rows, size);
  for (field_row& row : rows) row = field_row(&row[size], &row[size] + size);
  return rows;
}

field_row without_first(const field_row& row) {
  return {row.begin() + 1, row.end()};
}

/// Each constant is moved back through the matrix, and past as many S-boxes as it can be.
std::vector<field_row> moved_keys(const detail::permutation& rules) {
  const matrix back = inverse_of(rules.matrix);
  const std::size_t partial = rules.partial_rounds;
  field_row carry = rules.constants[4 + partial];
  field_row singles(partial);
  for (std::size_t round = partial; round-- != 0;) {
    carry = times(back, carry);
    singles[round] = std::exchange(carry[0], field());
    for (std::size_t i = 0; i < rules.width; ++i)
      carry[i] = carry[i] + rules.constants[4 + round][i];
  }
  const auto moved = [&](std::size_t round) { return times(back, rules.constants[round]); };
  return {rules.constants[0], moved(1),           moved(2),
          moved(3),           times(back, carry), singles,
          moved(5 + partial), moved(6 + partial), moved(7 + partial)};
}

}  // namespace

std::vector<uint256> baseline_table(std::size_t arity) {
  const detail::permutation& rules = detail::permutation::of(arity);
  matrix inner;
  for (std::size_t i = 1; i < rules.width; ++i) inner.push_back(without_first(rules.matrix[i]));
  const matrix inner_back = inverse_of(inner);

  matrix columns;  // of the matrix before the sparse ones, without their first entries
  for (const field_row& each : rules.matrix) columns.push_back(without_first(each));
  field_row row = columns[0];
  matrix sparse;  // the last first
  for (std::size_t round = 0; round < rules.partial_rounds; ++round) {
    row = times(inner_back, row);
    sparse.insert(sparse.end(), {columns[0], row, {rules.matrix[0][0]}});
    for (field_row& each : columns) each = times(inner, each);
  }

  matrix all = moved_keys(rules);
  all.insert(all.end(), rules.matrix.begin(), rules.matrix.end());
  all.push_back(rules.matrix[0]);
  for (std::size_t i = 0; i < arity; ++i) {
    for (const field_row& each : columns) all.push_back({each[i]});
  }
  all.insert(all.end(), sparse.rbegin(), sparse.rend());
  std::vector<uint256> table;
  for (const field_row& each : all) {
    for (const field& entry : each) table.push_back(entry.montgomery());
  }
  return table;
}

}  // namespace weir::bench
