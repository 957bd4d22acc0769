// The calls that look at a whole pool, with 10,000 blocks in it and with 100,000.

#include <random>

#include <fmt/core.h>

#include <weir/sim.hpp>

#include "core/sizes.hpp"
#include "device/access.hpp"
#include "device/graphs.hpp"
#include "timing.hpp"
#include "workloads.hpp"

namespace weir::bench {
namespace {

using detail::kib;
using detail::mib;

// Each gives the seconds for all of `count` blocks.

/// Blocks of up to 16 KiB are replaced at random, in a budget of 1.01 times their mean sum.
double replacing_near_a_budget(const device& cpu, const stream& on, std::size_t count) {
  std::mt19937_64 random(1);
  pool memory(cpu, {.budget = count * (8 * kib + 128) / 100 * 101});
  std::vector<std::optional<buffer>> blocks(count);
  const auto replace = [&](std::size_t i) {
    blocks[i].reset();
    blocks[i] = memory.try_allocate(1 + random() % (16 * kib), on);
  };
  for (std::size_t i = 0; i < count; ++i) replace(i);
  return seconds_of([&] {
    for (std::size_t i = 0; i < count; ++i) replace(random() % count);
  });
}

/// The pool has as many holes, all too small.
double allocating_all(const device& cpu, const stream& on, std::size_t count) {
  pool memory(cpu);
  std::vector<buffer> older(2 * count);
  for (buffer& each : older) each = memory.allocate(256, on);
  for (std::size_t i = 0; i < older.size(); i += 2) older[i].reset();
  const std::vector<planned_buffer> plans(count, {.bytes = 4 * kib});
  std::vector<spillable_buffer> placed;
  return seconds_of([&] { placed = memory.allocate_all(plans, on); });
}

/// The device has as many holes, each of half a spilled buffer's size.
double bringing_back(const device& cpu, const stream& on, std::size_t count) {
  pool memory(cpu, {.budget = count * 8 * kib});
  std::vector<spillable_buffer> all(3 * count);
  for (std::size_t i = 0; i < all.size(); ++i)
    all[i] = memory.allocate_spillable(i < 2 * count ? 4 * kib : 8 * kib, on);
  for (std::size_t i = 0; i < 2 * count; i += 2) all[i].reset();
  std::vector<std::uint64_t> moved;
  return seconds_of([&] {
    memory.bring_back(on, moved);
    on.synchronize();
  });
}

/// Gives as many live blocks, with a free one before each.
std::vector<buffer> with_holes(pool& memory, const stream& on, std::size_t count) {
  std::vector<buffer> blocks(2 * count);
  for (buffer& each : blocks) each = memory.allocate(8 * kib, on);
  for (std::size_t i = 0; i < blocks.size(); i += 2) blocks[i].reset();
  return blocks;
}

double failing_beside_a_graph(const device& gpu, const stream& on, std::size_t count) {
  pool memory(gpu, {.budget = count * 16 * kib + 4 * mib});
  const sim::graph graph = sim::capture(on, [&] { on.fill(memory.allocate(256, on), 1); });
  const std::vector<buffer> blocks = with_holes(memory, on, count);
  return seconds_of([&] {
    for (std::size_t i = 0; i < count; ++i) std::ignore = memory.try_allocate(5 * mib, on);
  });
}

double filling_holes(pool& memory, const stream& on, std::size_t count) {
  std::vector<buffer> blocks = with_holes(memory, on, count);
  return seconds_of([&] {
    for (std::size_t i = 0; i < blocks.size(); i += 2) blocks[i] = memory.allocate(5 * kib, on);
  });
}

double in_a_capture(const device& gpu, const stream& on, std::size_t count) {
  pool memory(gpu);
  double seconds = 0;
  const sim::graph graph = sim::capture(on, [&] { seconds = filling_holes(memory, on, count); });
  return seconds;
}

/// As in a `MemPool` of PyTorch's.
double in_a_private_pool(const device& gpu, const stream& on, std::size_t count) {
  pool memory(gpu);
  const detail::graph_owner own(detail::graph_rule::by_stream);
  const std::shared_ptr<detail::stream_state> lane = own.state->lane_for(detail::access::state(on));
  return filling_holes(memory, detail::access::wrap(lane), count);
}

/// All the graphs stay. Every other one shares its memory.
double capturing_on_new_streams(const device& gpu, const stream& /*on*/, std::size_t count) {
  pool memory(gpu);
  const graph_memory shared;
  std::vector<sim::graph> graphs;
  return seconds_of([&] {
    for (std::size_t i = 0; i < count; ++i) {
      const stream own = gpu.make_stream();
      graphs.push_back(sim::capture(
          own, [&] { own.fill(memory.allocate(kib, own), 1); },
          i % 2 == 0 ? shared : graph_memory()));
    }
  });
}

double waking_after_frees(const device& gpu, const stream& on, std::size_t count) {
  pool memory(gpu);
  std::vector<buffer> blocks(2 * count);
  for (buffer& each : blocks) each = memory.allocate(8 * kib, on);
  memory.sleep();
  return seconds_of([&] {
    for (std::size_t i = 0; i < blocks.size(); i += 2) blocks[i].reset();
    memory.wake();
  });
}

void compare(const std::string& what, double (*run)(const device&, const stream&, std::size_t),
             const char* back_end = "cpu", std::size_t thousands = 10,
             const std::string& things = "blocks") {
  const auto with = [&](std::size_t count) -> trial {
    return [&, count] {
      const device owner = open(back_end);
      return run(owner, owner.make_stream(), count) * 1e6 / static_cast<double>(count);
    };
  };
  const auto named = [&](std::size_t count) { return std::to_string(count) + ",000 " + things; };
  const std::vector<double> us =
      alternate({with(1000 * thousands), with(10'000 * thousands)}, 5, 0);
  print_against(what + ", time for each of " + named(10 * thousands) + " over a tenth as many",
                us[1] / us[0], at_most(2), fmt::format("{:.3g} and {:.3g} µs", us[1], us[0]));
}

}  // namespace

void measure_crowds(const real_traces& /*traces*/) {
  print_heading("Crowded pools on cpu");
  compare("near a budget", replacing_near_a_budget);
  compare("allocate_all", allocating_all);
  compare("bring_back", bringing_back);
  print_heading("Crowded pools on sim");
  compare("a refusal beside a graph", failing_beside_a_graph, "sim");
  compare("inside a capture", in_a_capture, "sim");
  compare("in a private pool", in_a_private_pool, "sim");
  compare("captures on new streams", capturing_on_new_streams, "sim", 1, "graphs");
  compare("a wake after frees", waking_after_frees, "sim");
}

}  // namespace weir::bench
