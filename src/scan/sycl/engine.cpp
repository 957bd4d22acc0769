#include <weir/detail/sycl_scan_kernel.hpp>

#include "backends/sycl/stream.hpp"
#include "scan/builtin.hpp"
#include "scan/sycl/lanes.hpp"

namespace weir::detail {
namespace {

class sycl_scan final : public run_scan_engine {
 public:
  sycl_scan(const device& owner, sycl_scan_kernels kernels, unsigned lanes)
      : run_scan_engine(owner, kernels.item, kernels.widens, lanes), kernels_(std::move(kernels)) {}

 private:
  void launch(const scan_job& job, const run_launch& pass, stream_state& on) const override {
    const sycl_scan_launch given{usm_if_used(job.in),
                                 usm_if_used(job.out),
                                 usm_if_used(job.workspace),
                                 usm_if_used(job.total),
                                 usm_if_used(job.counted),
                                 job.count,
                                 static_cast<unsigned>(job.counted.size),
                                 job.input,
                                 pass};
    static_cast<sycl_stream&>(on).command("a scan", [&](::sycl::handler& next) {
      kernels_.launch(next, given, &job.initial, lanes());
    });
  }

  sycl_scan_kernels kernels_;
};

}  // namespace

scan_handle load_sycl_scan(const device& owner, sycl_scan_kernels kernels, kernel_shape shape) {
  const unsigned lanes =
      compile_for_lanes(owner, kernels.item, kernels.alone, kernels.together, shape);
  return std::make_shared<sycl_scan>(owner, std::move(kernels), lanes);
}

scan_handle load_builtin_on_sycl(const device& owner, builtin_scan which, kernel_shape shape) {
  return load_sycl_scan(
      owner, which.visit([]<class T>(T /*zero*/, auto op) { return sycl_kernels_for<T>(op); }),
      shape);
}

}  // namespace weir::detail
