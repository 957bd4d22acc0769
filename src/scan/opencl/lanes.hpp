#pragma once

#include "backends/opencl/device.hpp"
#include "scan/runs.hpp"

namespace weir::detail {

/// Gives `build(lanes)` for the most lanes that work. What a kernel allows is known only once it is
/// built, and may be less than the device does.
template <class Build>
auto build_for_most_lanes(const device& owner, item_layout item, kernel_shape shape, Build build) {
  const opencl_device& native = opencl_device_of(owner);
  const bool alone = shape == kernel_shape::by_device && native.suits_long_loops();
  auto most =
      cl_info<std::size_t>(cl().clGetDeviceInfo, native.id(), CL_DEVICE_MAX_WORK_GROUP_SIZE);
  for (;;) {
    const unsigned lanes = alone ? 1 : lanes_for(item, most);
    auto made = build(lanes);
    most = made->most_lanes(native);
    if (lanes <= most || lanes == 1) return made;
  }
}

}  // namespace weir::detail
