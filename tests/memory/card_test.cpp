// A pool that stitches never needs a larger card than PyTorch's allocator, whose model is the
// oracle.

#include <cmath>
#include <random>

#include "backends/sim/device.hpp"
#include "memory/jobs.hpp"
#include "support/fixtures.hpp"
#include "trace/replay/player.hpp"

namespace weir::test {
namespace {

TEST(card, every_job_finishes_on_2_percent_and_64_mib_more_than_pytorch_needs) {
  for (const job_family& family : job_families) {
    for (std::uint64_t seed = 0; seed < repeats(150); ++seed) {
      const detail::trace calls = trace_of(family.make(seed));
      EXPECT_TRUE(finishes_on_weir(calls, card_allowed_for(calls))) << family.name << " " << seed;
    }
  }
}

/// Pairs of a block that goes and one that stays.
job survivors(std::size_t going_bytes, std::size_t staying_bytes) {
  std::mt19937_64 random(going_bytes);
  job made;
  const std::size_t count = std::min<std::size_t>(3500, 60 * gib / (going_bytes + staying_bytes));
  while (made.size() < 2 * count) {
    made.push_back({going_bytes / 2 + random() % going_bytes, 2 * count});
    made.push_back({staying_bytes});
  }
  return made;
}

TEST(card, survivors_of_any_size_keep_no_more_than_under_expandable_segments) {
  for (const std::size_t going : {3 * mib, 18 * mib, 100 * mib, gib}) {
    for (const std::size_t staying : {20 * kib, mib, 3 * mib + 1, 11 * mib, 70 * mib + 1}) {
      const detail::trace calls = trace_of(survivors(going, staying));
      EXPECT_LE(emptied_on_weir(calls, 80 * gib), emptied_on_expandable_segments(calls) + 64 * mib)
          << going << " and " << staying;
    }
  }
}

/// Sizes keep changing, and lives are random. Up to 3,000 blocks and `most_bytes` are live.
detail::trace shifting_sizes(std::uint64_t seed, std::size_t most_bytes, std::size_t count) {
  std::mt19937_64 random(seed);
  const auto between = [&](double low, double high) {
    return low * std::pow(high / low, static_cast<double>(random() >> 11) / 0x1p53);
  };
  job made;
  std::vector<std::size_t> live;
  double top = 0;
  for (std::size_t live_bytes = 0; made.size() < count; live_bytes += made.back().bytes) {
    if (made.size() % 1000 == 0) top = between(mib / 4.0, static_cast<double>(most_bytes) / 4);
    const double spread = made.size() / 1000 % 2 == 0 ? 4000 : 4;
    const auto bytes = static_cast<std::size_t>(between(top / spread, top));
    for (; live_bytes + bytes > most_bytes || live.size() > 3000; live.pop_back()) {
      std::swap(live[random() % live.size()], live.back());
      made[live.back()].dies = made.size();
      live_bytes -= made[live.back()].bytes;
    }
    live.push_back(made.size());
    made.push_back({bytes});
  }
  return trace_of(made);
}

TEST(card, sizes_that_keep_changing_hold_three_tenths_more_than_is_live_at_most) {
  for (const std::string name : {"sim", "cpu"}) {
    const device on = name == "sim" ? sim::make_device() : open(name);
    // A sanitizer or an emulator places mappings itself, so a range cannot grow where it is.
    if (name == "cpu" && (sanitized || emulated || on.info().memory_bytes < 2 * gib)) continue;
    for (std::uint64_t seed = 0; seed < (sanitized ? 1 : 2); ++seed) {
      pool memory(on);
      const detail::trace calls =
          shifting_sizes(seed, name == "sim" ? 8 * gib : gib, sanitized ? 3000 : 30'000);
      detail::player(calls, memory, {on.make_stream()}).play();
      EXPECT_LE(memory.stats().peak_held_bytes, calls.peak_live_bytes / 10 * 13) << name << seed;
    }
  }
}

TEST(card, the_addresses_for_sizes_that_keep_changing_stop_rising) {
  if (sanitized || emulated) GTEST_SKIP() << "the sanitizer or the emulator places mappings itself";
  const device host = open("cpu");
  if (host.info().memory_bytes < 2 * gib) GTEST_SKIP() << "this machine has too little memory";
  const detail::trace calls = shifting_sizes(3, gib, 30'000);
  pool memory(host);
  detail::player player(calls, memory, {host.make_stream()});
  const std::size_t before = mapped_bytes();
  for (int round = 0; round < 4; ++round) {
    player.play();
    EXPECT_LE(mapped_bytes(), before + 8 * gib) << "round " << round;
    player.free_the_rest();
  }
}

TEST(card, a_frame_on_three_streams_leaves_the_driver_alone_from_its_tenth_run) {
  for (std::uint64_t seed = 0; seed < repeats(200); ++seed) {
    const device gpu = sim::make_device();
    const std::array streams{gpu.make_stream(), gpu.make_stream(), gpu.make_stream()};
    pool memory(gpu);
    const buffer lasting = seed % 2 == 0 ? buffer() : memory.allocate(33 * mib, streams[0]);
    std::size_t calls = 0;
    for (int frame = 1; frame <= 14; ++frame) {
      if (frame == 10) calls = memory.stats().memory_calls;
      std::mt19937_64 random(seed);
      const std::size_t top = mib << random() % 11;
      std::vector<buffer> live(4 + random() % 60);
      for (int step = 0; step < 400; ++step) {
        buffer& slot = live[random() % live.size()];
        slot.reset();
        const std::size_t most = top >> random() % 8;
        const std::size_t bytes = 1 + random() % most;
        slot = memory.allocate(bytes, streams.at(random() % 3));
      }
      live.clear();
      for (const stream& each : streams) each.synchronize();
    }
    EXPECT_EQ(memory.stats().memory_calls, calls) << "seed " << seed;
  }
}

struct large_pages : testing::Test {
  /// Leaves the whole budget free, in pages that are much larger than the smallest.
  large_pages() { work.fill(memory.allocate(budget, work), 1); }

  /// Fills the budget with blocks of that size, and keeps every other one.
  std::vector<buffer> every_other(std::size_t bytes) {
    std::vector<buffer> all(budget / bytes);
    for (buffer& each : all) each = memory.allocate(bytes, work);
    for (std::size_t i = 0; i < all.size(); i += 2) all[i].reset();
    return all;
  }

  void TearDown() override { EXPECT_THAT(faults_after_running(gpu), IsEmpty()); }

  static constexpr std::size_t budget = 64 * gib;
  device gpu = sim::make_device();
  stream work = gpu.make_stream();
  pool memory{gpu, {.budget = budget}};
};

TEST_F(large_pages, are_cut_so_that_the_holes_between_later_blocks_can_be_used) {
  const std::vector<buffer> kept = every_other(50 * mib);
  check_invariants(memory);
  EXPECT_TRUE(memory.try_allocate(budget / 100 * 48, work));
}

TEST_F(large_pages, are_traded_for_smaller_ones_and_take_no_small_block) {
  std::vector<buffer> labels;
  {
    std::vector<buffer> features;
    while (labels.size() < 1000) {
      features.push_back(memory.allocate(60 * mib, work));
      labels.push_back(memory.allocate(labels.size() % 2 == 0 ? kib : 2 * mib + kib, work));
    }
  }
  work.synchronize();
  memory.trim();
  EXPECT_LE(memory.stats().held_bytes, memory.stats().live_bytes + 16 * mib);
}

TEST(card, a_failure_says_what_is_live_and_why_the_rest_cannot_be_used) {
  const device gpu = sim::make_device({.memory_bytes = 100 * mib});
  const stream work = gpu.make_stream();
  pool memory(gpu, {.budget = 20 * mib});
  std::vector<buffer> blocks(16);
  for (buffer& each : blocks) each = memory.allocate(mib, work);
  for (std::size_t i = 0; i < blocks.size(); i += 2) blocks[i].reset();
  EXPECT_THAT([&] { (void)memory.allocate(6 * mib, work); },
              ThrowsMessage<out_of_memory>(testing::EndsWith(
                  " (100 MiB, budget 20 MiB): asked for 6 MiB\n"
                  "  in use: live blocks 8 MiB\n"
                  "  free to use: 4 MiB\n"
                  "  free, but not to use: 8 MiB in pages that live blocks also use (the largest "
                  "hole has 1 MiB), beyond the budget 80 MiB\n"
                  "  allocate the blocks that last longest first, or allow more memory")));
}

}  // namespace
}  // namespace weir::test
