#include "rows.hpp"

#include <cstdio>
#include <string>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace weir::bench {
namespace {

std::string current_heading;

void print_row(std::string_view what, double figure, std::string_view verdict,
               std::string_view detail) {
  fmt::print(stderr, "  {:<60}{:>8.4g}  {:<16}{}\n", what, figure, verdict, detail);
}

void report_row(std::string_view what, double figure, target aim, std::string_view detail,
                nlohmann::ordered_json row) {
  row.update({{"section", current_heading}, {"what", what}, {"figure", figure}});
  std::string verdict;
  if (aim.value) {
    const bool met = aim.is_ceiling ? figure <= *aim.value : figure >= *aim.value;
    verdict =
        fmt::format("{} {} {}", aim.is_ceiling ? "<=" : ">=", *aim.value, met ? "met" : "MISSED");
    row[aim.is_ceiling ? "at_most" : "at_least"] = *aim.value;
  }
  print_row(what, figure, verdict, detail);
  fmt::print("{}\n", row.dump());
  std::fflush(stdout);
}

}  // namespace

void print_heading(std::string_view title) {
  fmt::print(stderr, "\n{}\n", current_heading = title);
}

void print_remark(std::string_view text) {
  fmt::print(stderr, "  {}\n", text);
}

void print_skipped(std::string_view reason) {
  print_remark(fmt::format("skipped: {}", reason));
}

void print_figure(std::string_view what, double figure, std::string_view detail) {
  print_row(what, figure, "", detail);
}

void print_against(std::string_view what, double figure, target aim, std::string_view detail) {
  report_row(what, figure, aim, detail, nlohmann::ordered_json::object());
}

void print_headline(std::string_view what, double ratio, target aim, const two_sides& sides,
                    std::string_view detail) {
  const auto& [unit, ours, peer, theirs] = sides;
  report_row(what, ratio, aim,
             fmt::format("{:.4g} {}, {} {:.4g}  {}", ours, unit, peer, theirs, detail),
             {{"unit", unit}, {"weir", ours}, {"peer", peer}, {"theirs", theirs}});
}

}  // namespace weir::bench
