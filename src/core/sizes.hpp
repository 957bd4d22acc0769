#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

namespace weir::detail {

inline constexpr std::size_t kib = std::size_t{1} << 10;
inline constexpr std::size_t mib = std::size_t{1} << 20;
inline constexpr std::size_t gib = std::size_t{1} << 30;

/// Every block's size and offset is a multiple of this.
inline constexpr unsigned granule_bits = 8;
inline constexpr std::size_t granule = std::size_t{1} << granule_bits;

/// Sizes and alignments are checked against this once. Sums of a few of them then cannot overflow.
inline constexpr std::size_t max_bytes = std::size_t{1} << 60;

constexpr std::size_t round_down(std::size_t value, std::size_t power_of_two) {
  return value & ~(power_of_two - 1);
}

constexpr std::size_t round_up(std::size_t value, std::size_t power_of_two) {
  return round_down(value + power_of_two - 1, power_of_two);
}

/// The quotient, rounded up.
constexpr std::size_t parts_of(std::size_t count, std::size_t each) {
  return count / each + (count % each != 0 ? 1 : 0);
}

/// The difference, or 0 where it would be negative.
constexpr std::size_t excess(std::size_t value, std::size_t over) {
  return value > over ? value - over : 0;
}

/// For sizes of a few `max_bytes` at most.
constexpr std::int64_t as_signed(std::size_t bytes) {
  return static_cast<std::int64_t>(bytes);
}

constexpr std::size_t at_least_zero(std::int64_t bytes) {
  return bytes > 0 ? static_cast<std::size_t>(bytes) : 0;
}

/// The offsets from `begin` up to `end`.
struct extent {
  std::size_t begin = 0;
  std::size_t end = 0;

  [[nodiscard]] constexpr std::size_t size() const { return excess(end, begin); }
};

/// Its size is 0 if they have nothing in common.
constexpr extent overlap_of(extent a, extent b) {
  return {std::max(a.begin, b.begin), std::min(a.end, b.end)};
}

/// The whole pages inside.
constexpr extent pages_within(extent bytes, std::size_t page) {
  return {round_up(bytes.begin, page), round_down(bytes.end, page)};
}

/// Throws `weir::invalid_argument` unless it is a power of two.
void check_alignment(std::size_t alignment);

/// "600 B", "64 MiB", "7.12 GiB".
std::string format_bytes(std::size_t bytes);

}  // namespace weir::detail
