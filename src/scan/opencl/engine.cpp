#include <algorithm>
#include <array>

#include "backends/opencl/kernel.hpp"
#include "backends/opencl/memory.hpp"
#include "scan/builtin.hpp"
#include "scan/opencl/lanes.hpp"

extern const void* const weir_scan_opencl_source;

namespace weir::detail {
namespace {

/// `weir_values` of kernels.cl. Drivers spend time on each argument, so these go as one.
struct scan_values {
  std::array<std::byte, largest_scan_item> initial;
  cl_ulong in_offset;
  cl_ulong out_offset;
  cl_ulong partials_offset;
  cl_ulong total_offset;
  cl_ulong counted_offset;
  cl_ulong count;
  cl_int groups;
  cl_int mode;
  cl_int has_initial;
  cl_int input;
  cl_int counted_bytes;
  cl_int unused = 0;
};

class opencl_scan final : public run_scan_engine {
 public:
  opencl_scan(const device& owner, item_layout item, bool widens, unsigned lanes,
              const opencl_program& program)
      : run_scan_engine(owner, item, widens, lanes),
        one_run_(program, "weir_scan_one_run"),
        many_runs_(program, "weir_scan_many_runs") {}

  [[nodiscard]] std::size_t most_lanes(const opencl_device& on) const {
    return std::min(one_run_.most_lanes(on), many_runs_.most_lanes(on));
  }

 private:
  void launch(const scan_job& job, const run_launch& pass, stream_state& on) const override {
    const opencl::native_span in = opencl_buffer::native(job.in);
    const opencl::native_span out = opencl_buffer::native(job.out);
    const opencl::native_span partials = opencl_buffer::native(job.workspace);
    const opencl::native_span total = opencl_buffer::native(job.total);
    const opencl::native_span counted = opencl_buffer::native(job.counted);
    const scan_values values{job.initial.bytes,  in.offset_bytes,
                             out.offset_bytes,   partials.offset_bytes,
                             total.offset_bytes, counted.offset_bytes,
                             job.count,          static_cast<cl_int>(pass.groups),
                             pass.mode,          pass.has_initial ? 1 : 0,
                             job.input,          static_cast<cl_int>(job.counted.size)};
    (pass.groups == 1 ? one_run_ : many_runs_)
        .launch(static_cast<opencl_stream&>(on), pass.groups, lanes(), in.buffer, out.buffer,
                partials.buffer, total.buffer, counted.buffer, values);
  }

  opencl_kernel one_run_;
  opencl_kernel many_runs_;
};

std::string opencl_source_of(builtin_scan which) {
  const std::string type = which.type_name();
  // What may be put before an item without changing the result.
  const char* const pad = which.op == scan_op::sum ? "(WEIR_VECTOR)(-(item)0)" : "(v).s00000000";
  return (type == "double" ? "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\ntypedef "
                           : "typedef ") +
         type + " item;\n#define WEIR_VECTOR " + type + "8\n#define WEIR_PAD(v) " + pad +
         "\n#define WEIR_COMBINE(l, r) " + which.expression() +
         "\nitem combine(item left, item right) { return WEIR_COMBINE(left, right); }";
}

scan_handle build_opencl_scan(const device& owner, item_layout item, bool widens,
                              std::string_view source, kernel_shape shape) {
  item = aligned_as_a_vector(item);
  const std::string text =
      std::string(source) + "\n" + static_cast<const char*>(weir_scan_opencl_source);
  return build_for_most_lanes(owner, item, shape, [&](unsigned lanes) {
    const opencl_program program(opencl_device_of(owner),
                                 run_definitions(item, widens, lanes) + text, "-w");
    return std::make_shared<opencl_scan>(owner, item, widens, lanes, program);
  });
}

}  // namespace

scan_handle load_opencl_scan(const device& owner, item_layout item, std::string_view source,
                             kernel_shape shape) {
  return build_opencl_scan(owner, item, false, source, shape);
}

scan_handle load_builtin_on_opencl(const device& owner, builtin_scan which, kernel_shape shape) {
  if (which.type == number::f64 &&
      cl_info<cl_device_fp_config>(cl().clGetDeviceInfo, opencl_device_of(owner).id(),
                                   CL_DEVICE_DOUBLE_FP_CONFIG) == 0) {
    throw invalid_argument(owner.info().name + " has no double precision");
  }
  return build_opencl_scan(owner, which.item(), which.widens(), opencl_source_of(which), shape);
}

}  // namespace weir::detail
