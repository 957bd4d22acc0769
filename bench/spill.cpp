// What spilling puts on the host, and what it and predicting cost. No copy is timed.

#include <random>

#include <fmt/core.h>

#include <weir/sim.hpp>

#include "core/sizes.hpp"
#include "timing.hpp"
#include "trace/replay/replay.hpp"
#include "workloads.hpp"

namespace weir::bench {
namespace {

void measure_half_budget(const real_traces& traces) {
  std::vector<double> spilled;
  std::vector<double> ns;
  std::vector<double> roomy_ns;
  std::vector<double> driver_calls;
  for (const real_trace& each : traces) {
    const std::size_t peak = each.calls.peak_live_bytes;
    const detail::replay_options half{.budget_bytes = peak / 2, .spill = true};
    const pool_stats stats = detail::replay(each.calls, open("sim"), half).stats;
    spilled.push_back(static_cast<double>(stats.peak_spilled_bytes) / static_cast<double>(peak));
    driver_calls.push_back(static_cast<double>(stats.memory_calls) /
                           static_cast<double>(each.calls.allocations));
    ns.push_back(detail::replay(each.calls, open("cpu"), half).ns_per_operation.value());
    roomy_ns.push_back(
        detail::replay(each.calls, open("cpu"), {.spill = true}).ns_per_operation.value());
  }
  const auto print = [](std::string_view what, const std::vector<double>& values) {
    print_figure(what, median(values), fmt::format("worst {:.3f}", worst(values)));
  };
  print("in half its peak: most on the host over the peak", spilled);
  print("in half its peak: driver calls for each allocation", driver_calls);
  print("in half its peak: ns for each operation on cpu", ns);
  print("with room for all: ns for each operation on cpu", roomy_ns);
}

void measure_large_scene(const char* what, const device& on) {
  std::mt19937_64 random(1);
  std::vector<planned_buffer> plans(10'000);
  std::size_t bytes = 0;
  for (planned_buffer& each : plans) {
    each = {1 + random() % (detail::mib >> random() % 6), static_cast<int>(random() % 4)};
    bytes += each.bytes;
  }
  const stream work = on.make_stream();
  pool memory(on, {.budget = bytes * 2 / 3});
  std::vector<spillable_buffer> buffers;
  std::vector<std::uint64_t> moved;
  const double predicting = seconds_of([&] { (void)memory.predict(plans); });
  const double allocating = seconds_of([&] { buffers = memory.allocate_all(plans, work); });
  const double moving =
      seconds_of([&] { memory.allocate_making_room(bytes / 8, work, moved).reset(); });
  print_figure(fmt::format("ms to predict 10,000 buffers, {}", what), predicting * 1e3,
               fmt::format("{:.0f} to allocate them, {:.0f} to choose and move out {}",
                           allocating * 1e3, moving * 1e3, moved.size()));
}

}  // namespace

void measure_spill(const real_traces& traces) {
  print_heading("Spilling");
  measure_large_scene("pages", sim::make_device());
  measure_large_scene("segments", sim::make_device({.page_bytes = 0}));
  traces.empty() ? print_skipped("no traces") : measure_half_budget(traces);
}

}  // namespace weir::bench
