#include "core/sizes.hpp"

#include <array>
#include <bit>
#include <locale>
#include <sstream>

#include <weir/error.hpp>

namespace weir::detail {

void check_alignment(std::size_t alignment) {
  if (std::has_single_bit(alignment)) return;
  throw invalid_argument("an alignment must be a power of two, and " + std::to_string(alignment) +
                         " is not");
}

std::string format_bytes(std::size_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  while (value >= 1024) {
    value /= 1024;
    ++unit;
  }

  std::ostringstream text;
  text.imbue(std::locale::classic());
  text.precision(value >= 999 ? 4 : 3);
  text << value << ' ' << units.at(unit);
  return text.str();
}

}  // namespace weir::detail
