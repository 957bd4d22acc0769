#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>

#include "standin/machine.hpp"

namespace weir::standin {

struct launch_shape {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
};

/// A kernel's own source, compiled for the host. Given a launch, it gives the command; one that
/// does not `run` if a pointer among the arguments is not the device's.
using twin = std::function<command(const launch_shape&, void** arguments)>;

/// The kernels that the stand-in was built with, by name.
const std::map<std::string, twin>& twins();

}  // namespace weir::standin
