// The usual way to build the trees, as rust-fil-proofs and neptune do it: sparse matrices,
// Montgomery form, a reduction after every product, and a round trip for each batch. Neither is
// packaged, so this is written from a description of them.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <vector>

#include <weir/device.hpp>

#include "poseidon/permutation.hpp"
#include "sector/layout.hpp"

namespace weir::bench {

using detail::node;
using detail::uint256;

/// The keys, the matrix, the matrix before the sparse ones, and each of those as a row and a
/// column.
std::vector<uint256> baseline_table(std::size_t arity);

/// a * b / 2^256 in the field, with MULX and ADX on x86-64.
uint256 baseline_product(const uint256& a, const uint256& b);
uint256 baseline_sum(const uint256& a, const uint256& b);
/// Throws unless it is in the field.
uint256 to_montgomery(const node& value);
node from_montgomery(const uint256& value);

node baseline_hash(const std::vector<uint256>& table, std::span<const node> inputs);

/// Builds a sector of one base tree on OpenCL, writes its files, and gives `comm_r`.
class baseline_builder {
 public:
  baseline_builder(const device& on, const detail::sector_layout& layout);
  baseline_builder(const baseline_builder&) = delete;
  baseline_builder& operator=(const baseline_builder&) = delete;
  ~baseline_builder();

  [[nodiscard]] node build(const std::filesystem::path& folder) const;

 private:
  struct state;
  std::unique_ptr<state> state_;
};

}  // namespace weir::bench
