// How fast traces are read, and how that grows with their size.

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include <fmt/core.h>

#include "timing.hpp"
#include "trace/read/file.hpp"
#include "workloads.hpp"

namespace weir::bench {
namespace {

/// A file that repeats an allocation and its free.
struct generated_format {
  const char* name;
  std::string_view head;
  std::string (*pair)(std::uint32_t number);
  std::string_view tail;
};

std::string json_pair(std::uint32_t number) {
  const auto event = [&](int bytes) {
    return fmt::format(
        R"({{"ph": "i", "cat": "cpu_instant_event", "name": "[memory]", "pid": 7, "tid": 7, )"
        R"("ts": {}.125, "args": {{"Total Reserved": 8192, "Total Allocated": {}, "Bytes": {}, )"
        R"("Addr": {}, "Device Id": 0, "Device Type": 1}}}},)"
        "\n",
        1'400'000'000'000 + number, std::max(bytes, 0), bytes, 0x7f0000000000 + 512ULL * number);
  };
  return event(512) + event(-512);
}

std::string csv_pair(std::uint32_t number) {
  return fmt::format(
      "71,09:00:00.000010,allocate,{0:#x},512,0\n71,09:00:00.000020,free,{0:#x},512,0\n",
      0x7f0000000000 + 512ULL * number);
}

using namespace std::string_view_literals;

// The memo holds the keys at 0 to 3, and the two actions at 4 and 5.
constexpr auto pickle_head =
    "\x80\x04}(\x8c\x04keys(\x8c\x06"
    "action\x94\x8c\x04"
    "addr\x94\x8c\x04size\x94\x8c\x06stream\x94"
    "\x8c\x05"
    "alloc\x94\x8c\x0e"
    "free_completed\x94t\x8c\x08segments]\x8c\x0d"
    "device_traces]]"sv;

std::string pickle_pair(std::uint32_t number) {
  std::string pair = "(";
  for (const char action : {'\x04', '\x05'}) {
    pair.append("}(h\0h"sv).append(1, action).append("h\x01J");
    pair.append(reinterpret_cast<const char*>(&number), 4).append("h\x02M\0\x02h\x03K\0u"sv);
  }
  return pair + "e";
}

cost cost_of_reading(const generated_format& format, std::size_t bytes) {
  const auto file = std::filesystem::temp_directory_path() / fmt::format("weir-bench-{}", getpid());
  {
    std::ofstream out(file, std::ios::binary);
    out << format.head;
    for (std::size_t written = 0, number = 0; written < bytes; ++number) {
      const std::string pair = format.pair(static_cast<std::uint32_t>(number));
      out << pair;
      written += pair.size();
    }
    out << format.tail;
  }
  const cost measured =
      cost_in_a_child([&] { _exit(detail::read_trace(file).allocations != 0 ? 0 : 1); });
  std::filesystem::remove(file);
  return measured;
}

}  // namespace

void measure_reading(const real_traces& traces) {
  print_heading("Reading a trace, in MB for each second");
  std::vector<double> rates;
  for (const real_trace& each : traces) {
    if (each.calls.format != detail::trace_format::kineto) continue;
    detail::unpacked_file contents(each.file);
    contents.read_rest();
    const auto read = [&] { return seconds_of([&] { detail::read_trace(each.file); }); };
    rates.push_back(static_cast<double>(contents.contents().size()) / 1e6 /
                    alternate({read}, 3)[0]);
  }
  if (!rates.empty()) {
    print_against("real profiles, gunzip included, slowest",
                  *std::min_element(rates.begin(), rates.end()), at_least(200),
                  fmt::format("median {:.0f}", median(rates)));
  }
  for (const generated_format& format :
       {generated_format{"JSON", R"({"traceEvents": [)", json_pair, "{}]}"},
        generated_format{"CSV", "Thread,Time,Action,Pointer,Size,Stream\n", csv_pair, ""},
        generated_format{"pickle", pickle_head, pickle_pair, "au."}}) {
    const cost small = cost_of_reading(format, 250'000'000);
    const cost large = cost_of_reading(format, 1'000'000'000);
    const std::string what = fmt::format("1 GB of {}, all memory events", format.name);
    const std::string detail = fmt::format(
        "{:.1f} GB of memory; over 250 MB, time {:.1f} x and memory {:.1f} x",
        large.peak_bytes / 1e9, large.seconds / small.seconds, large.peak_bytes / small.peak_bytes);
    if (format.pair == json_pair) {
      print_against(what, 1000 / large.seconds, at_least(200), detail);
    } else {
      print_figure(what, 1000 / large.seconds, detail);
    }
  }
}

}  // namespace weir::bench
