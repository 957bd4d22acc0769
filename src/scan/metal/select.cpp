#include <array>

#include "scan/metal/lanes.hpp"
#include "scan/select_runs.hpp"

extern const void* const weir_select_metal_source;

namespace weir::detail {
namespace {

class metal_select final : public run_select_engine {
 public:
  metal_select(const device& owner, metal_run_kernel built)
      : run_select_engine(owner, built.lanes), pipeline_(std::move(built.pipeline)) {}

 private:
  void launch(const select_job& job, const select_values& values, stream_state& on) const override {
    const std::array<metal_binding, 7> bindings{{{job.in},
                                                 {job.flags},
                                                 {job.out},
                                                 {job.selected},
                                                 {job.counted},
                                                 {job.workspace},
                                                 {{}, std::as_bytes(std::span(&values, 1))}}};
    launch_metal_kernel(static_cast<metal_stream&>(on), pipeline_.get(), values.groups, lanes(),
                        bindings);
  }

  objc::ref pipeline_;
};

}  // namespace

select_handle load_select_on_metal(const device& owner) {
  const auto text_for = [](unsigned lanes) {
    return "#define WEIR_LANES " + std::to_string(lanes) + "\n" +
           static_cast<const char*>(weir_select_metal_source);
  };
  return std::make_shared<metal_select>(
      owner, build_metal_kernel(owner, metal_select::local_item, "weir_select", text_for));
}

}  // namespace weir::detail
