// Several traces beside each other.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "report.hpp"

namespace weir::cli {

/// What is kept of a trace to compare it.
struct peak_summary {
  explicit peak_summary(const explain_report& report);

  std::string file;
  std::uint64_t live_bytes;
  std::optional<std::uint64_t> held_bytes;
  std::size_t failures;  ///< On any device.
  detail::bytes_by_category categories;
  std::map<std::string, std::uint64_t> sites;
};

/// How `now` differs from `before`.
std::string changes_as_text(const peak_summary& now, const peak_summary& before);
nlohmann::ordered_json changes_as_json(const peak_summary& now, const peak_summary& before);

struct folder_summary {
  std::vector<peak_summary> files;
  std::vector<std::pair<std::string, std::string>> unread;  ///< With the reason.

  [[nodiscard]] const peak_summary& median() const;
  [[nodiscard]] const peak_summary& fullest() const;
  /// One of a few that failed, or else one whose peak is far from the median. May be null.
  [[nodiscard]] const peak_summary* odd_one_out() const;

  [[nodiscard]] std::string as_text() const;
  [[nodiscard]] nlohmann::ordered_json as_json() const;
};

}  // namespace weir::cli
