// weir_bench_sycl: a program of its own, since it needs the SYCL compiler.

#include <cstdio>

#include <oneapi/dpl/algorithm>
#include <oneapi/dpl/execution>
#include <oneapi/dpl/numeric>

#include <weir/sycl.hpp>

#include "../timing.hpp"
#include "race.hpp"

namespace weir::bench {
namespace {

void race_on_sycl(const device& on) {
  for_each_race(on, []<class T>(const scan_race& race, T /*type*/) {
    ::sycl::queue queue = sycl::native(race.work);
    const auto* const in = static_cast<const T*>(sycl::pointer(race.in));
    auto* const out = static_cast<T*>(sycl::pointer(race.out));
    const auto policy = oneapi::dpl::execution::make_device_policy(queue);
    const auto finish = [&] { queue.wait(); };
    const auto with_dpl = [&] { oneapi::dpl::inclusive_scan(policy, in, in + race.count, out); };
    const scan_times times = race.time({race.weir_rival(finish),
                                        {"oneDPL", with_dpl, finish},
                                        race.weir_rival(finish, detail::kernel_shape::for_gpus)});
    race.print_lead(times, 1, race.count <= 64 * detail::kib ? 2 : 1);
  });
  for_each_selection(on, [](const scan_race& race) {
    ::sycl::queue queue = sycl::native(race.work);
    const auto* const in = static_cast<const int*>(sycl::pointer(race.in));
    auto* const out = static_cast<int*>(sycl::pointer(race.out));
    const auto policy = oneapi::dpl::execution::make_device_policy(queue);
    const auto finish = [&] { queue.wait(); };
    const auto with_dpl = [&] {
      oneapi::dpl::copy_if(policy, in, in + race.count, out,
                           [](int item) { return (item & 1) != 0; });
    };
    race.print_lead(race.time({race.weir_rival(finish), {"oneDPL", with_dpl, finish}}), 1, 1);
  });
}

}  // namespace
}  // namespace weir::bench

int main() try {
  weir::bench::measure_on("sycl", "Inclusive sums and selection", weir::bench::race_on_sycl);
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "weir_bench_sycl: %s\n", failure.what());
  return 1;
}
