#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace weir::detail {

/// Nothing unless all of `text` is one number in range. `base` goes to `std::from_chars`.
template <class Number, class... Base>
std::optional<Number> parse_number(std::string_view text, Base... base) {
  Number value = 0;
  const char* const end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, value, base...);
  if (parsed.ec != std::errc{} || parsed.ptr != end) return std::nullopt;
  return value;
}

}  // namespace weir::detail
