#pragma once

#include <algorithm>
#include <string>

#include <nlohmann/json.hpp>

#include "trace/explain/explain.hpp"

namespace weir::cli {

struct explain_report {
  const std::string& file;
  const detail::trace& recorded;
  const detail::history& past;
  const detail::explanation& found;

  [[nodiscard]] std::optional<double> seconds_at(detail::moment when) const {
    if (when == 0 || when > past.seconds.size()) return std::nullopt;
    return past.seconds[when - 1];
  }

  /// Whether any block could be told to be weights, gradients, optimizer state or activations.
  [[nodiscard]] bool has_categories() const {
    return std::ranges::any_of(found.categories,
                               [](auto each) { return each != detail::category::other; });
  }
};

/// A long one loses its start, where the folders are.
std::string shortened(std::string_view site);

/// One screen.
std::string explanation_as_text(const explain_report& report);
nlohmann::ordered_json explanation_as_json(const explain_report& report);
/// One page that needs nothing else.
std::string explanation_as_page(const explain_report& report);

}  // namespace weir::cli
