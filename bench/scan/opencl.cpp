#include <boost/compute/algorithm/copy_if.hpp>
#include <boost/compute/algorithm/inclusive_scan.hpp>
#include <boost/compute/iterator/buffer_iterator.hpp>
#include <boost/compute/lambda.hpp>

#include <weir/opencl.hpp>

#include "race.hpp"

namespace weir::bench {

void race_on_opencl(const device& on) {
  namespace compute = boost::compute;
  for_each_race(on, []<class T>(const scan_race& race, T /*type*/) {
    compute::command_queue queue(opencl::native(race.work));
    const compute::buffer in(opencl::native(race.in).buffer);
    const compute::buffer out(opencl::native(race.out).buffer);
    const auto finish = [&] { queue.finish(); };
    const auto with_boost = [&] {
      using items = compute::buffer_iterator<T>;
      compute::inclusive_scan(items(in, 0), items(in, race.count), items(out, 0), queue);
    };
    // What any kernel costs.
    compute::kernel nothing = compute::kernel::create_with_source("kernel void nothing() {}",
                                                                  "nothing", queue.get_context());
    const scan_times times =
        race.time({race.weir_rival(finish),
                   {"Boost.Compute", with_boost, finish},
                   race.weir_rival(finish, detail::kernel_shape::for_gpus),
                   {"empty", [&] { queue.enqueue_task(nothing); }, finish, true}});
    race.print_lead(times, 1, race.count == scan_counts[0] ? 2 : 1);
  });
  for_each_selection(on, [](const scan_race& race) {
    compute::command_queue queue(opencl::native(race.work));
    const compute::buffer in(opencl::native(race.in).buffer);
    const compute::buffer out(opencl::native(race.out).buffer);
    const auto finish = [&] { queue.finish(); };
    const auto with_boost = [&] {
      using items = compute::buffer_iterator<int>;
      compute::copy_if(items(in, 0), items(in, race.count), items(out, 0),
                       (compute::lambda::_1 & 1) != 0, queue);
    };
    race.print_lead(race.time({race.weir_rival(finish), {"Boost.Compute", with_boost, finish}}), 1,
                    1);
  });
}

}  // namespace weir::bench
