// The field on the host, for making constants and checking samples. The kernels have their own.
#pragma once

#include <array>
#include <cstdint>

#include <weir/poseidon.hpp>

namespace weir::detail {

using poseidon::node;

/// Little-endian.
using uint256 = std::array<std::uint64_t, 4>;

inline constexpr uint256 field_order{0xFFFF'FFFF'0000'0001, 0x53BD'A402'FFFE'5BFE,
                                     0x3339'D808'09A1'D805, 0x73ED'A753'299D'7D48};

[[nodiscard]] bool in_field(const node& value);
// For nodes that are in it.
[[nodiscard]] node add_nodes(const node& a, const node& b);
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
