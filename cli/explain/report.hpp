#pragma once

#include <string>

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
};

/// One screen.
std::string explanation_as_text(const explain_report& report);
void print_explanation_as_json(const explain_report& report);
/// One page that needs nothing else.
std::string explanation_as_page(const explain_report& report);

}  // namespace weir::cli
