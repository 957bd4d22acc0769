// Graphs that share their memory, and sleep. The stand-in will do for all but the times.

#include <weir/cuda.hpp>
#include <weir/sim.hpp>
#include <weir/weir.hpp>

#include "../timing.hpp"
#include "../workloads.hpp"
#include "core/sizes.hpp"
#include "support/drivers.hpp"

namespace weir::bench {
namespace {

using detail::gib;
using detail::mib;

/// Of a decoder's layers at these batch sizes, with a block outside the graphs after each capture.
double graph_mib(std::span<const std::size_t> batches) {
  const device card = sim::make_device({.memory_bytes = 80 * gib});
  const stream on = card.make_stream();
  pool memory(card);
  std::vector<buffer> others;
  others.push_back(memory.allocate(14 * gib, on));
  const graph_memory shared;
  for (const std::size_t batch : batches) {
    const auto layers = [&] {
      const std::size_t bytes = batch * 4096 * 2;
      buffer x = memory.allocate(bytes, on);
      for (int layer = 0; layer < 8; ++layer) {
        buffer mixed = memory.allocate(3 * bytes, on);
        x = memory.allocate(bytes, on);
        mixed.reset();
        const buffer wide = memory.allocate(7 * bytes, on);
        const buffer gated = memory.allocate(7 * bytes / 2, on);
        x = memory.allocate(bytes, on);
      }
    };
    (void)sim::capture(on, layers, shared);
    others.push_back(memory.allocate(mib, on));
  }
  return static_cast<double>(memory.stats().graph_bytes) / mib;
}

void measure_graphs() {
  std::array<std::size_t, 5> batches{1000, 3000, 7000, 15'000, 24'000};
  const double alone = graph_mib(std::span(batches).last(1));
  double most = 0;
  do {
    most = std::max(most, graph_mib(batches));
  } while (std::next_permutation(batches.begin(), batches.end()));
  print_headline("graphs of five batch sizes, in the worst order: memory", most / alone,
                 at_most(1.1), {"MiB", most, "the largest alone", alone});
}

std::vector<buffer> grown_to(std::size_t bytes, pool& memory, const stream& on) {
  std::vector<buffer> blocks;
  while (memory.stats().live_bytes < bytes)
    blocks.push_back(memory.allocate((1 + blocks.size() * 37 % 256) * mib, on));
  return blocks;
}

void measure_dropping(const device& gpu) {
  const stream on = gpu.make_stream();
  pool memory(gpu);
  const std::vector<buffer> blocks =
      grown_to(std::min(70 * gib, gpu.usage().available_bytes / 10 * 9), memory, on);
  const pool_stats grown = memory.stats();
  memory.sleep({.keep_contents = false});
  print_against("bytes held while asleep", static_cast<double>(memory.stats().held_bytes),
                at_most(0));
  const double seconds = seconds_of([&] { memory.wake(); });
  const auto growing = static_cast<double>(grown.memory_calls);
  const double calls = static_cast<double>(memory.stats().memory_calls) - growing;
  const std::string size = detail::format_bytes(grown.live_bytes);
  print_headline("sleep and wake of " + size + ": memory calls", calls / growing, at_most(2),
                 {"calls", calls, "growing", growing});
  if (test::stand_in() == nullptr)
    print_against("seconds to wake " + size + " of dropped contents", seconds, at_most(0.5));
}

void measure_keeping_contents(const device& gpu) {
  const stream on = gpu.make_stream();
  pool memory(gpu);
  const std::vector<buffer> blocks =
      grown_to(std::min(8 * gib, gpu.usage().available_bytes / 2), memory, on);
  const buffer pinned = pool(gpu, {.kind = memory::pinned}).allocate(256 * mib, on);
  const auto wake = [&] {
    memory.sleep();
    return seconds_of([&] { memory.wake(); });
  };
  const auto copy = [&] {
    return seconds_of([&] {
      for (const buffer& each : blocks) on.copy(each, span(pinned).subspan(0, each.size()));
      on.synchronize();
    });
  };
  const auto seconds = alternate({wake, copy}, 3);
  print_headline("waking kept contents: share of a pinned copy's rate", seconds[1] / seconds[0],
                 at_least(0.85), {"s", seconds[0], "a pinned copy", seconds[1]});
}

}  // namespace

void measure_serving(const real_traces& /*traces*/) {
  print_heading("Graphs and sleep");
  measure_graphs();
  std::optional<device> gpu;
  try {
    gpu = open("cuda");
  } catch (const error& missing) {
    return print_skipped(missing.what());
  }
  print_remark("on " + gpu->info().description);
  measure_dropping(*gpu);
  if (test::stand_in() == nullptr) measure_keeping_contents(*gpu);
}

}  // namespace weir::bench
