#pragma once

#include <array>
#include <functional>
#include <string_view>

#include "standin/machine.hpp"

namespace weir::standin {

struct launch_shape {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
};

/// A kernel's own source, compiled for the host. Given a launch, it gives the command; one that
/// does not `run` if a pointer among the arguments is not the device's.
using twin = std::function<command(const launch_shape&, void** arguments)>;

/// Empty for a kernel that the stand-in was not built with.
twin twin_of(std::string_view name);

}  // namespace weir::standin
