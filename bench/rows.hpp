// What the benchmark reports. People read it on standard error as it comes. Each headline, and each
// row with a target, also goes to standard output as a line of JSON, for scoreboard.py.
#pragma once

#include <optional>
#include <string_view>

namespace weir::bench {

struct target {
  bool is_ceiling = false;
  std::optional<double> value;
};

constexpr target no_target;

constexpr target at_most(double value) {
  return {true, value};
}

constexpr target at_least(double value) {
  return {false, value};
}

/// The two sides of a ratio.
struct two_sides {
  std::string_view unit;
  double weir;
  std::string_view peer;
  double theirs;
};

void print_heading(std::string_view title);
void print_remark(std::string_view text);
void print_skipped(std::string_view reason);
void print_figure(std::string_view what, double figure, std::string_view detail = "");
/// It is on the scoreboard only if it is missed.
void print_against(std::string_view what, double figure, target aim, std::string_view detail = "");
/// It is always on the scoreboard, so `what` must make sense without its heading.
void print_headline(std::string_view what, double ratio, target aim, const two_sides& sides,
                    std::string_view detail = "");

}  // namespace weir::bench
