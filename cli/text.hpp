// Text to and from people.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

namespace weir::cli {

/// Reads `1048576`, `8GiB`, `8 gb` or `1.5G`. Units are powers of 1,024 however they are spelled,
/// as a card's memory is. Throws `weir::invalid_argument`.
std::size_t parse_size(std::string_view text);

/// With control characters replaced, so that it stays on one line and cannot steer the terminal.
std::string printable(std::string_view text);

/// 12,345
std::string grouped(std::size_t count);

void print_json(const nlohmann::ordered_json& object);

}  // namespace weir::cli
