// What explaining a trace costs beside reading it.

#include <unistd.h>

#include <algorithm>
#include <fstream>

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

/// The same calls as a snapshot, which has PyTorch's allocator modelled under each setting too.
void write_snapshot(const trace& calls, std::size_t events, const std::string& file) {
  using namespace std::string_view_literals;
  std::ofstream out(file, std::ios::binary);
  // The pickle's memo has the keys at 0 to 3, and the two actions at 4 and 5.
  out << "\x80\x04}(\x8c\x01-("sv;
  for (const std::string_view word :
       {"action", "addr", "size", "stream", "alloc", "free_completed"})
    out << '\x8c' << static_cast<char>(word.size()) << word << '\x94';
  out << "t\x8c\x08segments]\x8c\015device_traces]]"sv;
  const auto number = [&](char key, std::uint64_t value) {
    out << 'h' << key << "\x8a\x07";
    out.write(reinterpret_cast<const char*>(&value), 7);
  };
  for (std::size_t i = 0; i < events; ++i) {
    const detail::operation& step = calls.operations[i % calls.operations.size()];
    out << "}(h\0h"sv << (step.frees ? '\5' : '\4');
    number(1, step.slot + std::uint64_t{1});
    number(2, step.bytes);
    number(3, step.stream);
    out << "ua";
  }
  out << "au.";
}

void measure_explaining_of(const std::string& name, const trace& calls, bool ten_times_too,
                           decltype(&record_events) write) {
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
  write(calls, 1'000'000, file);
  const auto seconds =
      alternate({[&] { return cost_in_a_child([&] { detail::read_trace(file); }).seconds; },
                 [&] { return explain().seconds; }},
                3);
  print_headline("explaining a million events, " + name + ": seconds", seconds[1], at_most(5),
                 {"s", seconds[1], "reading", seconds[0]});
  print_against(name + ": the page, in MB",
                static_cast<double>(std::filesystem::file_size(page)) / 1e6, at_most(20));
  if (ten_times_too) {
    const double small_bytes = explain().peak_bytes;
    write(calls, 10'000'000, file);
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
  print_heading("`weir explain --html` on a million events");
  measure_explaining_of("churn of 10,000 blocks", churn(10'000, 500'000), traces.empty(),
                        record_events);
  measure_explaining_of("a snapshot of that churn", churn(10'000, 500'000), false, write_snapshot);
  if (traces.empty()) return;
  const auto shorter = [](const real_trace& a, const real_trace& b) {
    return a.calls.operations.size() < b.calls.operations.size();
  };
  measure_explaining_of("a snapshot of the longest trace",
                        std::max_element(traces.begin(), traces.end(), shorter)->calls, true,
                        write_snapshot);
}

}  // namespace weir::bench
