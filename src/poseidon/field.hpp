// The field on the host, for making constants and checking samples. The kernels have their own.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>

#include <weir/poseidon.hpp>

namespace weir::detail {

using poseidon::node;

/// Little-endian.
using uint256 = std::array<std::uint64_t, 4>;

inline constexpr uint256 field_order{0xFFFF'FFFF'0000'0001, 0x53BD'A402'FFFE'5BFE,
                                     0x3339'D808'09A1'D805, 0x73ED'A753'299D'7D48};

[[nodiscard]] inline std::uint64_t top_word(const node& value) {
  std::uint64_t word = 0;
  std::memcpy(&word, &value[24], sizeof(word));
  return word;
}

[[nodiscard]] inline bool in_field(const node& value) {
  if (top_word(value) < field_order[3]) return true;
  const auto words = std::bit_cast<uint256>(value);
  return std::lexicographical_compare(words.rbegin(), words.rend(), field_order.rbegin(),
                                      field_order.rend());
}

// For nodes that are in it.
[[nodiscard]] node add_nodes(const node& a, const node& b);
/// Adds to each of `sums` the one of `more` in the same place.
void add_each(std::span<node> sums, std::span<const node> more);
[[nodiscard]] node subtract_nodes(const node& a, const node& b);

class field {
 public:
  field() = default;
  explicit field(std::uint64_t small);
  explicit field(const node& value);

  [[nodiscard]] node to_node() const;
  /// The value times 2^256.
  [[nodiscard]] const uint256& montgomery() const { return montgomery_; }

  [[nodiscard]] field operator+(const field& other) const;
  [[nodiscard]] field operator-(const field& other) const;
  [[nodiscard]] field operator*(const field& other) const;
  [[nodiscard]] field power(const uint256& exponent) const;
  [[nodiscard]] field inverse() const;
  bool operator==(const field&) const = default;

 private:
  static field from_montgomery(const uint256& bits);

  uint256 montgomery_{};
};

}  // namespace weir::detail
