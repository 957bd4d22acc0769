#include <array>

#include <weir/error.hpp>

#include "scan/builtin.hpp"
#include "scan/metal/lanes.hpp"

extern const void* const weir_scan_metal_source;

namespace weir::detail {
namespace {

class metal_scan final : public run_scan_engine {
 public:
  metal_scan(const device& owner, item_layout item, bool widens, metal_run_kernel built)
      : run_scan_engine(owner, item, widens, built.lanes), pipeline_(std::move(built.pipeline)) {}

 private:
  /// `weir_values` of kernel.metal.
  struct values {
    std::uint64_t count;
    std::int32_t groups;
    std::int32_t mode;
    std::int32_t has_initial;
    std::int32_t has_total;
    std::int32_t input;
    std::int32_t counted_bytes;
  };

  void launch(const scan_job& job, const run_launch& pass, stream_state& on) const override {
    const values given{job.count,
                       static_cast<std::int32_t>(pass.groups),
                       pass.mode,
                       pass.has_initial ? 1 : 0,
                       job.total.size != 0 ? 1 : 0,
                       job.input,
                       static_cast<std::int32_t>(job.counted.size)};
    const std::array<metal_binding, 7> bindings{{{job.in},
                                                 {job.out},
                                                 {job.workspace},
                                                 {job.total},
                                                 {{}, std::as_bytes(std::span(&given, 1))},
                                                 {{}, job.initial.bytes},
                                                 {job.counted}}};
    launch_metal_kernel(static_cast<metal_stream&>(on), pipeline_.get(), pass.groups, lanes(),
                        bindings);
  }

  objc::ref pipeline_;
};

scan_handle build_metal_scan(const device& owner, item_layout item, bool widens,
                             std::string_view source) {
  item = aligned_as_a_vector(item);
  const auto text_for = [&](unsigned lanes) {
    return run_definitions(item, widens, lanes) + std::string(source) + "\n" +
           static_cast<const char*>(weir_scan_metal_source);
  };
  return std::make_shared<metal_scan>(owner, item, widens,
                                      build_metal_kernel(owner, item, "weir_scan", text_for));
}

}  // namespace

scan_handle load_metal_scan(const device& owner, item_layout item, std::string_view source) {
  return build_metal_scan(owner, item, false, source);
}

scan_handle load_builtin_on_metal(const device& owner, builtin_scan which) {
  if (which.type == number::f64) {
    throw invalid_argument(owner.info().name + " has no double precision");
  }
  return build_metal_scan(owner, which.item(), which.widens(),
                          std::string("typedef ") + which.type_name() +
                              " item;\nitem combine(item l, item r) { return " +
                              which.expression() + "; }");
}

}  // namespace weir::detail
