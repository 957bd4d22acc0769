#include "sections.hpp"

#include <algorithm>
#include <cstdio>
#include <vector>

namespace weir::bench {

int run_sections(std::span<const section> sections, int argc, char** argv) try {
  const auto is_section = [&](std::string_view name) {
    return std::any_of(sections.begin(), sections.end(),
                       [&](auto& each) { return each.name == name; });
  };
  const std::vector<std::string_view> chosen(argv + std::min(argc, 2), argv + argc);
  if (argc < 2 || !std::all_of(chosen.begin(), chosen.end(), is_section)) {
    std::fprintf(stderr, "usage: %s TRACES [SECTION...]\nsections:", argv[0]);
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
  std::fprintf(stderr, "%s: %s\n", argv[0], failure.what());
  return 1;
}

}  // namespace weir::bench
