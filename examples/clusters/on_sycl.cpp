#include <weir/sycl.hpp>

#include "kernels.hpp"

namespace {

template <class T>
T* items(weir::span of) {
  return static_cast<T*>(weir::sycl::pointer(of));
}

}  // namespace

cluster_kernels load_on_sycl() {
  const auto mark = [](const weir::stream& on, weir::span frame, weir::span flags) {
    weir::sycl::native(on).parallel_for(
        sensor_pixels, [frame = items<unsigned short>(frame), flags = items<unsigned char>(flags)](
                           sycl::id<1> i) { flags[i] = is_seed(frame, static_cast<int>(i)); });
  };
  const auto gather = [](const weir::stream& on, weir::span frame, weir::span seeds,
                         weir::span count, weir::span clusters) {
    weir::sycl::native(on).parallel_for(
        most_seeds, [frame = items<unsigned short>(frame), seeds = items<int>(seeds),
                     count = items<int>(count), to = items<unsigned>(clusters)](sycl::id<1> i) {
          gather_cluster(frame, seeds, count, to, static_cast<int>(i));
        });
  };
  return {mark, gather};
}
