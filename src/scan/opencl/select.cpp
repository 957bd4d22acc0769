#include <algorithm>
#include <array>

#include "backends/opencl/kernel.hpp"
#include "backends/opencl/memory.hpp"
#include "scan/opencl/lanes.hpp"
#include "scan/select_runs.hpp"

extern const void* const weir_select_opencl_source;

namespace weir::detail {
namespace {

class opencl_select final : public run_select_engine {
 public:
  opencl_select(const device& owner, unsigned lanes, const opencl_program& program)
      : run_select_engine(owner, lanes),
        one_run_(program, "weir_select_one_run"),
        many_runs_(program, "weir_select_many_runs") {}

  [[nodiscard]] std::size_t most_lanes(const opencl_device& on) const {
    return std::min(one_run_.most_lanes(on), many_runs_.most_lanes(on));
  }

 private:
  /// `weir_values` of select.cl.
  struct with_offsets {
    select_values selection;
    std::array<cl_ulong, 6> offsets{};
  };

  void launch(const select_job& job, const select_values& values, stream_state& on) const override {
    const std::array places{&job.in,       &job.flags,   &job.out,
                            &job.selected, &job.counted, &job.workspace};
    with_offsets given{values};
    std::array<cl_mem, 6> buffers{};
    for (std::size_t i = 0; i < places.size(); ++i) {
      const opencl::native_span native = opencl_buffer::native(*places[i]);
      buffers[i] = native.buffer;
      given.offsets[i] = native.offset_bytes;
    }
    const auto [in, flags, out, selected, counted, partials] = buffers;
    (values.groups == 1 ? one_run_ : many_runs_)
        .launch(static_cast<opencl_stream&>(on), values.groups, lanes(), in, flags, out, selected,
                counted, partials, given);
  }

  opencl_kernel one_run_;
  opencl_kernel many_runs_;
};

}  // namespace

select_handle load_select_on_opencl(const device& owner, kernel_shape shape) {
  return build_for_most_lanes(owner, opencl_select::local_item, shape, [&](unsigned lanes) {
    const std::string text = "#define WEIR_LANES " + std::to_string(lanes) + "\n" +
                             static_cast<const char*>(weir_select_opencl_source);
    return std::make_shared<opencl_select>(owner, lanes,
                                           opencl_program(opencl_device_of(owner), text, "-w"));
  });
}

}  // namespace weir::detail
