// weir_bench TRACES [SECTION...]: prints each figure beside its peer and its target.

#include <algorithm>
#include <array>
#include <cstdio>
#include <string_view>
#include <vector>

#include "scan/race.hpp"
#include "timing.hpp"
#include "workloads.hpp"

namespace {

using namespace weir::bench;

struct section {
  std::string_view name;
  void (*measure)(const real_traces&);
};

// Reading and explaining fork, so they come before anything that starts threads.
constexpr std::array sections{
    section{"reading", measure_reading},
    section{"explaining", measure_explaining},
    section{"keeping", measure_keeping},
    section{"speed", measure_speed},
    section{"scaling", measure_scaling},
    section{"crowds", measure_crowds},
    section{"threads", measure_threads},
    section{"footprint", measure_footprint},
    section{"streams", measure_streams},
    section{"opencl", measure_opencl},
    section{"spill", measure_spill},
    section{"scratch", measure_scratch},
    section{"pipeline", measure_pipeline},
    section{"scan_cpu",
            [](const real_traces&) { measure_on("cpu", "Inclusive sums", race_on_cpu); }},
    section{"scan_opencl",
            [](const real_traces&) { measure_on("opencl", "Inclusive sums", race_on_opencl); }},
    section{"scan_cuda",
            [](const real_traces&) { measure_on("cuda", "Inclusive sums", race_on_cuda); }},
    section{"poseidon", measure_poseidon},
    section{"poseidon_cuda", measure_poseidon_on_cuda},
    section{"sector_memory", measure_sector_memory},
    section{"cuda", measure_cuda}};

bool is_section(std::string_view name) {
  return std::any_of(sections.begin(), sections.end(),
                     [&](auto& each) { return each.name == name; });
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string_view> chosen(argv + std::min(argc, 2), argv + argc);
  if (argc < 2 || !std::all_of(chosen.begin(), chosen.end(), is_section)) {
    std::fputs("usage: weir_bench TRACES [SECTION...]\nsections:", stderr);
    for (const section& each : sections) std::fprintf(stderr, " %s", each.name.data());
    std::fputs("\n", stderr);
    return 2;
  }
  const real_traces traces = load_traces(argv[1]);
  for (const section& each : sections) {
    if (chosen.empty() || std::count(chosen.begin(), chosen.end(), each.name) != 0) {
      each.measure(traces);
    }
  }
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "weir_bench: %s\n", failure.what());
  return 1;
}
