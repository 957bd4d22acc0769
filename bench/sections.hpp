#pragma once

#include <span>
#include <string_view>

#include "workloads.hpp"

namespace weir::bench {

struct section {
  std::string_view name;
  void (*measure)(const real_traces&);
};

/// The `main` of a program whose arguments are TRACES [SECTION...].
int run_sections(std::span<const section> sections, int argc, char** argv);

}  // namespace weir::bench
