#include "replay_report.hpp"

#include <fmt/core.h>

#include "core/sizes.hpp"
#include "text.hpp"
#include "trace_files.hpp"

namespace weir::cli {
namespace {

using detail::format_bytes;
using detail::trace;

void print_row(std::string_view label, std::string_view text) {
  fmt::print("  {:<19}{}\n", label, text);
}

void print_held(std::string_view label, std::size_t bytes, const trace& recorded) {
  const auto live = static_cast<double>(recorded.peak_live_bytes);
  print_row(label, live == 0 ? format_bytes(bytes)
                             : fmt::format("{:<10}{:.3f} x live", format_bytes(bytes),
                                           static_cast<double>(bytes) / live));
}

void print_figures(const replay_report& report) {
  const detail::replay_result& result = report.result;
  const auto& budget = report.options.budget_bytes;
  const trace& recorded = report.recorded;
  const trace& played = budget ? report.whole.calls : recorded;
  fmt::print("\nreplayed on {}{}\n", report.device.name,
             budget ? " with a budget of " + format_bytes(*budget) : "");
  print_row("live at the peak", format_bytes(played.peak_live_bytes));
  print_held("weir held", result.stats.peak_held_bytes, played);
  if (report.options.spill) {
    print_held("most on the host", result.stats.peak_spilled_bytes, played);
  }
  if (recorded.recorded_peak_reserved_bytes && (budget || recorded.starts_empty())) {
    print_held("the program held", *recorded.recorded_peak_reserved_bytes, played);
  }
  print_row("driver calls",
            fmt::format("{} for memory, to grow {} and shrink {}; {}", result.stats.memory_calls,
                        counted(result.stats.driver_allocations, "time"),
                        counted(result.stats.driver_frees, "time"),
                        counted(result.stats.fences, "fence")));
  if (result.ns_per_operation) {
    const auto& first = result.first_pass_ns_per_operation;
    print_row("each operation",
              fmt::format("{:.1f} ns warm{}", *result.ns_per_operation,
                          first ? fmt::format(", {:.0f} ns while growing", *first) : ""));
  }
  if (report.options.verify) print_row("verified", "every block kept its contents");
}

void print_late_start(const trace& recorded) {
  fmt::print("\nThe trace starts with memory already held, which only --budget replays.\n");
  if (recorded.bytes_at_start > 0) {
    fmt::print("  {} was {} before the first event.\n",
               format_bytes(static_cast<std::size_t>(recorded.bytes_at_start)),
               recorded.format == detail::trace_format::kineto ? "live" : "reserved");
  }
  if (recorded.unmatched_frees != 0) {
    fmt::print("  Left out: {} of blocks older than the trace.\n",
               counted(recorded.unmatched_frees, "free"));
  }
  if (recorded.recorded_peak_reserved_bytes) {
    fmt::print(
        "  The program's allocator peaked at {}. That includes the older memory,\n"
        "  so it is not comparable with weir's figure. To compare, record from the start.\n",
        format_bytes(*recorded.recorded_peak_reserved_bytes));
  }
}

/// What the run has beside the trace's own allocations.
void print_additions(const trace& recorded, const detail::whole_run& whole) {
  if (whole.older_bytes != 0)
    fmt::print("\nIncluded: {} that is older than the trace.\n", format_bytes(whole.older_bytes));
  if (const auto fatal = whole.fatal_operation) {
    fmt::print("\nIncluded: the request for {} that ended the job.\n",
               format_bytes(whole.calls.operations[*fatal].bytes));
  }
  if (const std::size_t caught = recorded.ooms - (whole.fatal_operation ? 1 : 0); caught != 0)
    fmt::print("\nLeft out: {} that the program got over.\n", counted(caught, "failed request"));
}

nlohmann::ordered_json trace_as_json(const trace& recorded, const detail::whole_run& whole) {
  return {
      {"format", name_of(recorded.format)},
      {"recorded_device", recorded.device},
      {"allocations", recorded.allocations},
      {"frees", recorded.frees},
      {"unmatched_frees", recorded.unmatched_frees},
      {"streams", recorded.streams},
      {"oom_count", recorded.ooms},
      {"cut_short", recorded.cut_short},
      {"starts_empty", recorded.starts_empty()},
      {"peak_live_bytes", recorded.peak_live_bytes},
      {"recorded_peak_reserved_bytes", or_null(recorded.recorded_peak_reserved_bytes)},
      {"older_bytes", whole.older_bytes},
  };
}

}  // namespace

void print_model_as_json(const model_report& report) {
  nlohmann::ordered_json made = trace_as_json(report.recorded, report.whole);
  made.update({{"allocator", "pytorch"},
               {"settings", report.settings.text()},
               {"budget_bytes", or_null(report.card_bytes)},
               {"finished", report.outcome.finished},
               {"peak_held_bytes", report.outcome.peak_held_bytes},
               {"addresses_reproduced", report.outcome.addresses_reproduced}});
  print_json(made);
}

void print_model_as_text(const model_report& report) {
  const std::string settings = report.settings.text();
  fmt::print("{}\n  {}\n\nreplayed on a model of PyTorch's allocator{}{}\n", printable(report.file),
             describe(report.recorded), settings.empty() ? "" : " with " + settings,
             report.card_bytes ? ", on a card of " + format_bytes(*report.card_bytes) : "");
  print_row("live at the peak", format_bytes(report.whole.calls.peak_live_bytes));
  print_held(report.outcome.finished ? "the model held" : "held, and failed",
             report.outcome.peak_held_bytes, report.whole.calls);
  if (const auto held = report.recorded.recorded_peak_reserved_bytes)
    print_held("the program held", *held, report.whole.calls);
  print_additions(report.recorded, report.whole);
}

void print_as_json(const replay_report& report) {
  const pool_stats& stats = report.result.stats;
  nlohmann::ordered_json made = trace_as_json(report.recorded, report.whole);
  made.update({
      {"allocator", "weir"},
      {"device", report.device.name},
      {"budget_bytes", or_null(report.options.budget_bytes)},
      {"spill", report.options.spill},
      {"verified", report.options.verify},
      {"peak_held_bytes", stats.peak_held_bytes},
      {"spilled_bytes", stats.peak_spilled_bytes},
      {"driver_allocations", stats.driver_allocations},
      {"driver_frees", stats.driver_frees},
      {"memory_calls", stats.memory_calls},
      {"fences", stats.fences},
      {"ns_per_operation", or_null(report.result.ns_per_operation)},
      {"first_pass_ns_per_operation", or_null(report.result.first_pass_ns_per_operation)},
  });
  print_json(made);
}

void print_as_text(const replay_report& report) {
  const trace& recorded = report.recorded;
  fmt::print("{}\n  {}\n", printable(report.file), describe(recorded));
  print_figures(report);
  if (report.options.budget_bytes) return print_additions(recorded, report.whole);
  if (!recorded.starts_empty()) print_late_start(recorded);
  if (!recorded.recorded_peak_reserved_bytes) {
    fmt::print("\nThe trace does not record what the program's own allocator held.\n");
  }
  if (recorded.ooms != 0) {
    fmt::print("\nLeft out: {} that ran out of memory in the program.\n",
               counted(recorded.ooms, "request"));
  }
}

}  // namespace weir::cli
