// What explaining a trace costs beside reading it.

#include <unistd.h>

#include <algorithm>

#include <fmt/core.h>

#include "timing.hpp"
#include "trace/replay/player.hpp"
#include "workloads.hpp"

namespace weir::bench {
namespace {

/// Records the calls over and over, under a label for each size, until there are `events`.
void record_events(const trace& calls, std::size_t events, const std::string& file) {
  const device on = open("sim");
  pool memory(on);
  memory.start_recording({.file = file});
  detail::player again(calls, memory, make_streams(on, calls.queues));
  for (std::size_t i = 0; i < events; ++i) {
    const std::size_t at = i % calls.operations.size();
    if (at == 0) again.free_the_rest();
    const label_scope label(fmt::format("layer {}", calls.operations[at].bytes % 251));
    again.play_part(std::span(calls.operations).subspan(at, 1));
  }
  memory.stop_recording();
}

void measure_explaining_of(const std::string& name, const trace& calls, bool ten_times_too) {
  const std::string file =
      std::filesystem::temp_directory_path() / fmt::format("weir-bench-{}", getpid());
  const std::string page = file + ".html";
  const auto explain = [&] {
    return cost_in_a_child([&] {
      if (std::freopen("/dev/null", "w", stdout) == nullptr) _exit(1);
      execl(WEIR_COMMAND, "weir", "explain", file.c_str(), "--html", page.c_str(), nullptr);
      _exit(1);
    });
  };
  record_events(calls, 1'000'000, file);
  const auto seconds =
      alternate({[&] { return cost_in_a_child([&] { detail::read_trace(file); }).seconds; },
                 [&] { return explain().seconds; }},
                3);
  print_headline("explaining a million events, " + name + ": time", seconds[1] / seconds[0],
                 at_most(3), {"s", seconds[1], "reading", seconds[0]});
  print_against(name + ": the page, in MB",
                static_cast<double>(std::filesystem::file_size(page)) / 1e6, at_most(20));
  if (ten_times_too) {
    const double small_bytes = explain().peak_bytes;
    record_events(calls, 10'000'000, file);
    const auto [large_seconds, large_bytes] = explain();
    print_figure(name + ": ten times the events, time", large_seconds / seconds[1],
                 fmt::format("memory {:.1f} x: {:.2f} GB for a file of {:.2f} GB; page {:.1f} MB",
                             large_bytes / small_bytes, large_bytes / 1e9,
                             static_cast<double>(std::filesystem::file_size(file)) / 1e9,
                             static_cast<double>(std::filesystem::file_size(page)) / 1e6));
  }
  for (const std::string& each : {file, page}) std::filesystem::remove(each);
}

}  // namespace

void measure_explaining(const real_traces& traces) {
  print_heading("`weir explain --html` on a recording of a million events");
  measure_explaining_of("churn of 10,000 blocks", churn(10'000, 500'000), traces.empty());
  if (traces.empty()) return;
  const auto shorter = [](const real_trace& a, const real_trace& b) {
    return a.calls.operations.size() < b.calls.operations.size();
  };
  measure_explaining_of("the longest trace, repeated",
                        std::max_element(traces.begin(), traces.end(), shorter)->calls, true);
}

}  // namespace weir::bench
