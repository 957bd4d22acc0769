// The calls that look at a whole pool, with 10,000 blocks in it and with 100,000.

#include <random>

#include "core/sizes.hpp"
#include "timing.hpp"
#include "workloads.hpp"

namespace weir::bench {
namespace {

using detail::kib;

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

void compare(const std::string& what, double (*run)(const device&, const stream&, std::size_t)) {
  const device cpu = open("cpu");
  const stream on = cpu.make_stream();
  const auto with = [&](std::size_t count) -> trial {
    return [&, count] { return run(cpu, on, count) * 1e6 / static_cast<double>(count); };
  };
  const std::vector<double> us = alternate({with(10'000), with(100'000)}, 5, 0);
  print_headline(what + ", 100,000 blocks: time for each", us[1] / us[0], at_most(2),
                 {"µs", us[1], "10,000 blocks", us[0]});
}

}  // namespace

void measure_crowds(const real_traces& /*traces*/) {
  print_heading("Crowded pools on cpu");
  compare("near a budget", replacing_near_a_budget);
  compare("allocate_all", allocating_all);
  compare("bring_back", bringing_back);
}

}  // namespace weir::bench
