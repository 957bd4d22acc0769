#include <bit>
#include <variant>

#include "scan/select_runs.hpp"
#include "scan/sycl/lanes.hpp"

namespace weir::detail {

template <bool Alone>
struct sycl_select_group {
  using weir_count = std::uint64_t;

  const ::sycl::nd_item<1>& place;

#include <weir/detail/sycl_dialect.h>
// The others need it.
#include <weir/detail/runs.h>

#include "scan/select_runs.h"
// Once more, it takes its macros away.
#include <weir/detail/sycl_dialect.h>  // NOLINT(readability-duplicate-include)
};

struct sycl_select_places {
  void* in;
  void* flags;
  void* out;
  void* selected;
  void* counted;
  void* partials;
};

template <bool Alone>
struct sycl_select_kernel {
  template <class T>
  using local = std::conditional_t<Alone, std::monostate, ::sycl::local_accessor<T>>;

  sycl_select_places at;
  select_values values;
  local<unsigned> masks;
  local<std::uint64_t> sums;

  void operator()(::sycl::nd_item<1> place) const {
    using group = sycl_select_group<Alone>;
    unsigned* own_masks = nullptr;
    std::uint64_t* own_sums = nullptr;
    if constexpr (!Alone) {
      own_masks = &masks[0];
      own_sums = &sums[0];
    }
    group{place}.weir_select_run(
        {static_cast<const char*>(at.in), static_cast<const unsigned char*>(at.flags),
         static_cast<char*>(at.out), std::bit_cast<typename group::weir_selection>(values)},
        static_cast<std::uint64_t*>(at.partials), static_cast<const char*>(at.counted),
        static_cast<char*>(at.selected), own_masks, own_sums);
  }
};

namespace {

class sycl_select final : public run_select_engine {
 public:
  using run_select_engine::run_select_engine;

 private:
  void launch(const select_job& job, const select_values& values, stream_state& on) const override {
    const sycl_select_places at{usm_if_used(job.in),      usm_if_used(job.flags),
                                usm_if_used(job.out),     usm_if_used(job.selected),
                                usm_if_used(job.counted), usm_if_used(job.workspace)};
    const std::size_t width = lanes();
    static_cast<sycl_stream&>(on).command("a selection", [&](::sycl::handler& next) {
      const ::sycl::nd_range<1> grid(values.groups * width, width);
      if (width == 1) return next.parallel_for(grid, sycl_select_kernel<true>{at, values, {}, {}});
      next.parallel_for(
          grid, sycl_select_kernel<false>{at, values, {width, next}, {width + width / 16, next}});
    });
  }
};

}  // namespace

select_handle load_select_on_sycl(const device& owner, kernel_shape shape) {
  return std::make_shared<sycl_select>(
      owner, compile_for_lanes(owner, sycl_select::local_item,
                               ::sycl::get_kernel_id<sycl_select_kernel<true>>(),
                               ::sycl::get_kernel_id<sycl_select_kernel<false>>(), shape));
}

}  // namespace weir::detail
