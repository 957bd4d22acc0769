// The peers run on the calling thread, with no stream in their way.

#include <sched.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/parallel_scan.h>

#include "../timing.hpp"
#include "native_loops.hpp"
#include "os/helper_threads.hpp"
#include "race.hpp"

namespace weir::bench {
namespace {

/// Without a grain, oneTBB is slower on all but the largest counts.
template <class T>
void scan_with_tbb(const T* in, T* out, std::size_t count) {
  using range = tbb::blocked_range<std::size_t>;
  tbb::parallel_scan(
      range(0, count, 16'384), T(),
      [=](const range& part, T sum, bool writes) {
        if (!writes) return std::reduce(in + part.begin(), in + part.end(), sum);
        for (std::size_t i = part.begin(); i != part.end(); ++i) out[i] = sum += in[i];
        return sum;
      },
      std::plus<T>());
}

}  // namespace

void race_on_one_core(const device& on) {
  (void)detail::usable_threads();  // it is counted once, and later sections need them all
  cpu_set_t all;
  cpu_set_t one{};
  sched_getaffinity(0, sizeof(all), &all);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof(one), &one);
  for_each_race(on, []<class T>(scan_race race, T /*type*/) {
    if (race.count > detail::mib) return;
    race.threads = 1;
    race.title = "one core, " + race.title;
    const T* const in = span(race.in).as<T>().data();
    T* const out = span(race.out).as<T>().data();
    const std::size_t count = race.count;
    const scan_times times =
        race.time({race.weir_rival([&] { race.work.synchronize(); }),
                   {"OpenMP", [=] { native_loops<T>::with_openmp(in, out, count); }},
                   {"intrinsics", [=] { native_loops<T>::with_intrinsics(in, out, count); }},
                   {"memcpy", [=] { std::memcpy(out, in, count * sizeof(T)); }, [] {}, true}});
    const auto& seconds = times.back_to_back;
    race.print_back_to_back(times, seconds[1] < seconds[2] ? 1 : 2, at_least(1));
    print_figure(race.title + ", call by call: x the faster peer",
                 std::min(times.call_by_call[1], times.call_by_call[2]) / times.call_by_call[0],
                 times.describe(times.call_by_call));
  });
  sched_setaffinity(0, sizeof(all), &all);
}

void race_on_cpu(const device& on) {
  for_each_race(on, []<class T>(const scan_race& race, T /*type*/) {
    if (race.count < detail::mib) return;
    const T* const in = span(race.in).as<T>().data();
    T* const out = span(race.out).as<T>().data();
    const std::size_t count = race.count;
    const scan_times times =
        race.time({race.weir_rival([&] { race.work.synchronize(); }),
                   {"intrinsics", [=] { native_loops<T>::with_intrinsics(in, out, count); }},
                   {"oneTBB", [=] { scan_with_tbb(in, out, count); }},
                   {"memcpy", [=] { std::memcpy(out, in, count * sizeof(T)); }, [] {}, true}});
    const auto& seconds = times.back_to_back;
    if (count == detail::mib)
      return race.print_back_to_back(times, seconds[1] < seconds[2] ? 1 : 2, at_least(1));
    race.print_back_to_back(times, 3, at_most(1.3));
  });
  for_each_selection(on, [](const scan_race& race) {
    const std::span in = span(race.in).as<int>();
    int* const out = span(race.out).as<int>().data();
    const auto with_std = [=] {
      std::copy_if(in.begin(), in.end(), out, [](int item) { return (item & 1) != 0; });
    };
    race.print_lead(
        race.time({race.weir_rival([&] { race.work.synchronize(); }), {"std::copy_if", with_std}}),
        1, 1);
  });
}

}  // namespace weir::bench
