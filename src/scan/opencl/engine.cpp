#include <array>
#include <bit>

#include "backends/opencl/kernel.hpp"
#include "scan/builtin.hpp"
#include "scan/runs.hpp"

extern const void* const weir_scan_opencl_source;

namespace weir::detail {
namespace {

class opencl_scan final : public run_scan_engine {
 public:
  opencl_scan(const device& owner, item_layout item, unsigned lanes, const opencl_program& program)
      : run_scan_engine(owner, item, lanes),
        one_run_(program, "weir_scan_one_run"),
        many_runs_(program, "weir_scan_many_runs") {}

 private:
  void launch(const scan_job& job, const run_launch& pass, stream_state& on) const override {
    (pass.groups == 1 ? one_run_ : many_runs_)
        .launch(static_cast<opencl_stream&>(on), pass.groups, lanes(), job.in, job.out,
                job.workspace, job.total, cl_ulong{pass.count}, cl_ulong{pass.run_items},
                cl_int{pass.mode}, cl_int{pass.has_initial ? 1 : 0}, job.initial);
  }

  opencl_kernel one_run_;
  opencl_kernel many_runs_;
};

std::string opencl_source_of(builtin_scan which) {
  constexpr std::array types{"int", "uint", "long", "ulong", "float", "double"};
  constexpr std::array results{"left + right", "right < left || right != right ? right : left",
                               "right > left || right != right ? right : left"};
  return std::string(which.type == number::f64 ? "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"
                                               : "") +
         "typedef " + types.at(static_cast<std::size_t>(which.type)) +
         " item;\nitem combine(item left, item right) { return " +
         results.at(static_cast<std::size_t>(which.op)) + "; }";
}

}  // namespace

scan_handle load_opencl_scan(const device& owner, item_layout item, std::string_view source,
                             kernel_shape shape) {
  const opencl_device& native = opencl_device_of(owner);
  // The type in the source may be a vector, which is aligned to its size.
  item.alignment = std::size_t{1} << std::countr_zero(item.bytes);
  const auto property = [&]<class Value>(Value /*type*/, cl_device_info name) {
    return cl_info<Value>(cl().clGetDeviceInfo, native.id(), name);
  };
  const bool alone = shape == kernel_shape::by_device &&
                     property(cl_device_type(), CL_DEVICE_TYPE) == CL_DEVICE_TYPE_CPU;
  const std::string text =
      std::string(source) + "\n" + static_cast<const char*>(weir_scan_opencl_source);

  // What a kernel allows is known only once it is built, and may be less than the device does.
  for (auto most = property(std::size_t(), CL_DEVICE_MAX_WORK_GROUP_SIZE);;) {
    const unsigned lanes = alone ? 1 : lanes_for(item, most);
    const opencl_program program(
        native, text,
        "-w -DWEIR_ITEM_BYTES=" + std::to_string(item.bytes) +
            " -DWEIR_LANES=" + std::to_string(lanes) +
            " -DWEIR_LANE_ITEMS=" + std::to_string(run_lane_items(item.bytes)) +
            " -DWEIR_LOCAL_ITEMS=" + std::to_string(run_local_items(item.bytes, lanes)));
    most = opencl_kernel(program, "weir_scan_many_runs").most_lanes(native);
    if (lanes <= most || lanes == 1) {
      return std::make_shared<opencl_scan>(owner, item, lanes, program);
    }
  }
}

scan_handle load_builtin_on_opencl(const device& owner, builtin_scan which, kernel_shape shape) {
  if (which.type == number::f64 &&
      cl_info<cl_device_fp_config>(cl().clGetDeviceInfo, opencl_device_of(owner).id(),
                                   CL_DEVICE_DOUBLE_FP_CONFIG) == 0) {
    throw invalid_argument(owner.info().name + " has no double precision");
  }
  return load_opencl_scan(owner, which.item(), opencl_source_of(which), shape);
}

}  // namespace weir::detail
