#include <weir/detail/sycl_scan_kernel.hpp>

#include "backends/sycl/memory.hpp"
#include "backends/sycl/stream.hpp"
#include "scan/builtin.hpp"
#include "scan/runs.hpp"

namespace weir::detail {
namespace {

void* usm_if_used(const location& place) {
  return place.size != 0 ? usm_address(place) : nullptr;
}

class sycl_scan final : public run_scan_engine {
 public:
  sycl_scan(const device& owner, sycl_scan_kernels kernels, unsigned lanes)
      : run_scan_engine(owner, kernels.item, lanes), kernels_(std::move(kernels)) {}

 private:
  void launch(const scan_job& job, const run_launch& pass, stream_state& on) const override {
    const sycl_scan_launch given{usm_if_used(job.in), usm_if_used(job.out),
                                 usm_if_used(job.workspace), usm_if_used(job.total), pass};
    static_cast<sycl_stream&>(on).command("a scan", [&](::sycl::handler& next) {
      kernels_.launch(next, given, &job.initial, lanes());
    });
  }

  sycl_scan_kernels kernels_;
};

}  // namespace

scan_handle load_sycl_scan(const device& owner, sycl_scan_kernels kernels, kernel_shape shape) {
  const sycl_device& native = sycl_device_of(owner);
  const ::sycl::device& id = native.id();
  // The runtime keeps what it has compiled, so the first launch does not wait for that.
  const auto compile = [&](const ::sycl::kernel_id& kernel) {
    if (!::sycl::is_compatible({kernel}, id)) {
      throw invalid_argument(owner.info().name +
                             " lacks something that this scan needs, such as double precision");
    }
    return ::sycl::get_kernel_bundle<::sycl::bundle_state::executable>(native.context(), {id},
                                                                       {kernel})
        .get_kernel(kernel);
  };
  const unsigned lanes = sycl_call("compiling a scan", [&] {
    if (id.is_cpu() && shape == kernel_shape::by_device) {
      compile(kernels.alone);
      return 1U;
    }
    using most_lanes = ::sycl::info::kernel_device_specific::work_group_size;
    return lanes_for(kernels.item, compile(kernels.together).get_info<most_lanes>(id));
  });
  return std::make_shared<sycl_scan>(owner, std::move(kernels), lanes);
}

scan_handle load_builtin_on_sycl(const device& owner, builtin_scan which, kernel_shape shape) {
  return load_sycl_scan(
      owner, which.visit([]<class T>(T /*zero*/, auto op) { return sycl_kernels_for<T>(op); }),
      shape);
}

}  // namespace weir::detail
