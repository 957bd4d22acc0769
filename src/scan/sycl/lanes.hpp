#pragma once

#include "backends/sycl/memory.hpp"
#include "backends/sycl/stream.hpp"
#include "scan/runs.hpp"

namespace weir::detail {

inline void* usm_if_used(const location& place) {
  return place.size != 0 ? usm_address(place) : nullptr;
}

/// Compiles the one of the two kernels that suits the device, and gives its lanes. The runtime
/// keeps what it has compiled, so the first launch does not wait for that.
inline unsigned compile_for_lanes(const device& owner, item_layout item,
                                  const ::sycl::kernel_id& alone, const ::sycl::kernel_id& together,
                                  kernel_shape shape) {
  const sycl_device& native = sycl_device_of(owner);
  const ::sycl::device& id = native.id();
  const auto compile = [&](const ::sycl::kernel_id& kernel) {
    if (!::sycl::is_compatible({kernel}, id)) {
      throw invalid_argument(owner.info().name +
                             " lacks something that this scan needs, such as double precision");
    }
    return ::sycl::get_kernel_bundle<::sycl::bundle_state::executable>(native.context(), {id},
                                                                       {kernel})
        .get_kernel(kernel);
  };
  return sycl_call("compiling a kernel", [&] {
    if (id.is_cpu() && shape == kernel_shape::by_device) {
      compile(alone);
      return 1U;
    }
    using most_lanes = ::sycl::info::kernel_device_specific::work_group_size;
    return lanes_for(item, compile(together).get_info<most_lanes>(id));
  });
}

}  // namespace weir::detail
