// Budgets, sizes and alignments.

#include <map>
#include <random>

#include "conformance/suite.hpp"

namespace weir::test {
namespace {

TEST_P(conformance, the_whole_budget_is_usable_in_one_piece_or_in_eight) {
  const stream work = gpu().make_stream();
  for (const std::size_t pieces : {1, 8}) {
    pool memory(gpu(), {.budget = 64 * mib, .initial_bytes = mib});
    EXPECT_GE(memory.stats().held_bytes, mib);
    std::vector<buffer> taken;
    while (taken.size() < pieces) taken.push_back(memory.allocate(64 * mib / pieces, work));
    EXPECT_EQ(memory.stats().peak_held_bytes, 64 * mib);
    EXPECT_FALSE(memory.try_allocate(1, work));
  }
}

TEST_P(conformance, a_budget_smaller_than_a_page_is_usable) {
  const stream work = gpu().make_stream();
  pool memory(gpu(), {.budget = 2 * kib});
  const buffer data = memory.allocate(2 * kib, work);
  work.fill(data, 1);
  EXPECT_THAT(contents(work, data), Each(1));
  EXPECT_FALSE(pool(gpu(), {.budget = 0}).try_allocate(1, work));
  EXPECT_THROW(pool(gpu(), {.budget = mib, .initial_bytes = 2 * mib}), out_of_memory);
}

TEST_P(conformance, ever_larger_blocks_stay_within_the_budget) {
  const stream work = gpu().make_stream();
  pool memory(gpu(), {.budget = 64 * mib});
  for (std::size_t size = mib; size <= 48 * mib; size += mib)
    work.fill(memory.allocate(size, work), 1);
  EXPECT_LE(memory.stats().peak_held_bytes, 64 * mib);
  work.synchronize();
  memory.trim();
  EXPECT_EQ(memory.stats().held_bytes, 0U);
}

TEST_P(conformance, huge_sizes_fail_and_change_nothing) {
  const stream work = gpu().make_stream();
  pool memory(gpu());
  memory.allocate(512, work).reset();
  const pool_stats before = memory.stats();
  for (const std::size_t size : {SIZE_MAX, SIZE_MAX - 7, std::size_t{1} << 63}) {
    EXPECT_THROW((void)memory.allocate(size, work), out_of_memory);
    EXPECT_FALSE(memory.try_allocate(size, work));
  }
  EXPECT_THROW((void)memory.allocate<double>((std::size_t{1} << 61) + 1, work), out_of_memory);
  EXPECT_THROW((void)memory.allocate(1, work, std::size_t{1} << 63), out_of_memory);
  EXPECT_EQ(memory.stats().live_bytes, 0U);
  EXPECT_EQ(memory.stats().held_bytes, before.held_bytes);
  EXPECT_EQ(memory.allocate(512, work).size(), 512U);
  EXPECT_EQ(memory.stats().driver_allocations, before.driver_allocations);
}

TEST_P(conformance, zero_bytes_give_an_empty_buffer_and_take_nothing) {
  const stream work = gpu().make_stream();
  pool memory(gpu(), {.budget = 0});
  buffer nothing = memory.allocate(0, work);
  EXPECT_TRUE(span(nothing).empty());
  EXPECT_EQ(span(nothing).host_pointer(), nullptr);
  EXPECT_TRUE(memory.try_allocate(0, work));
  work.fill(nothing, 1);
  EXPECT_THAT(contents(work, nothing), IsEmpty());
  nothing.used_on(work);
  nothing.reset(work);
  EXPECT_EQ(memory.stats().driver_allocations, 0U);
}

TEST_P(conformance, an_alignment_that_is_no_power_of_two_is_refused) {
  const stream work = gpu().make_stream();
  pool memory(gpu());
  for (const std::size_t alignment : {0, 3, 48, 257, 4095}) {
    EXPECT_THROW((void)memory.allocate(8, work, alignment), invalid_argument);
    EXPECT_THROW((void)memory.try_allocate(0, work, alignment), invalid_argument);
  }
  EXPECT_EQ(memory.stats().held_bytes, 0U);
}

std::uintptr_t address_of(span block) {
  const detail::location place = detail::access::locate(block);
  return place.base->address() + place.offset;
}

TEST_P(conformance, an_alignment_larger_than_a_page_is_met) {
  const stream work = gpu().make_stream();
  for (const memory kind : {memory::device, memory::pinned}) {
    pool from(gpu(), {.kind = kind});
    const buffer first = from.allocate(1, work);
    EXPECT_EQ(address_of(first) % 256, 0U);
    EXPECT_EQ(address_of(from.allocate(100, work, 8 * mib)) % (8 * mib), 0U);
    check_invariants(from);
  }
}

TEST_P(conformance, odd_sizes_and_alignments_give_aligned_disjoint_blocks) {
  const stream work = gpu().make_stream();
  pool memory(gpu(), {.budget = 48 * mib});
  std::vector<buffer> live;
  live.push_back(memory.allocate(600, work));
  live.push_back(memory.allocate(650, work));
  live[0].reset();
  live[0] = memory.allocate(700, work);
  EXPECT_FALSE(overlap(live[0], live[1]));

  std::mt19937_64 random(6);
  std::size_t served = 0;
  live.resize(32);
  for (int step = 0; step < 100'000; ++step) {
    buffer& slot = live[random() % live.size()];
    if (slot.size() != 0) {
      slot.reset();
      continue;
    }
    const std::size_t alignment = std::size_t{1} << random() % 13;
    auto taken = memory.try_allocate(1 + random() % (2 * mib >> random() % 16), work, alignment);
    if (!taken) continue;
    ++served;
    ASSERT_EQ(address_of(*taken) % alignment, 0U);
    for (const buffer& other : live) ASSERT_FALSE(overlap(*taken, other));
    if (step % 100 == 0) work.fill(*taken, 1);  // OpenCL checks the origin of the sub-buffer
    slot = std::move(*taken);
  }
  EXPECT_GT(served, 49'000U);
  check_invariants(memory);
  live.clear();
  EXPECT_EQ(memory.stats().live_bytes, 0U);
  EXPECT_EQ(memory.allocate(48 * mib, work).size(), 48 * mib);
}

TEST_P(conformance, statistics_count_requested_bytes_and_growth_steps) {
  const stream work = gpu().make_stream();
  pool memory(gpu());
  buffer small = memory.allocate(1000, work);
  buffer large = memory.allocate(30 * mib + 1, work);
  EXPECT_EQ(memory.stats().live_bytes, 30 * mib + 1001);
  large = std::move(small);
  const pool_stats before = memory.stats();
  EXPECT_EQ(before.live_bytes, 1000U);
  EXPECT_EQ(before.peak_live_bytes, 30 * mib + 1001);
  EXPECT_EQ(before.driver_allocations, 2U);
  EXPECT_EQ(before.spilled_bytes, 0U);
  memory.trim();
  EXPECT_LE(memory.stats().held_bytes, 2 * mib);
  EXPECT_EQ(memory.stats().peak_held_bytes, before.held_bytes);
  // The small block's free pages lie apart if the large one needed a second range.
  const detail::memory_traits traits = detail::access::state(gpu()).traits(weir::memory::device);
  const bool has_two_ranges = traits.page_bytes != 0 && !traits.ranges_grow;
  EXPECT_THAT(memory.stats().driver_frees, testing::AnyOf(1U, has_two_ranges ? 2U : 1U));
}

TEST_P(conformance, out_of_memory_carries_the_numbers) {
  const stream a = gpu().make_stream();
  const stream b = gpu().make_stream();
  pool memory(gpu(), {.budget = 16 * mib, .initial_bytes = 16 * mib});
  std::vector<buffer> taken(16);
  for (buffer& each : taken) each = memory.allocate(mib, a);
  const gate held(gpu(), a);
  a.fill(taken[3], 1);
  taken[3].reset();
  try {
    (void)memory.allocate(4 * mib, b);
    FAIL();
  } catch (const out_of_memory& failure) {
    EXPECT_EQ(failure.requested_bytes, 4 * mib);
    EXPECT_EQ(failure.live_bytes, 15 * mib);
    EXPECT_EQ(failure.held_bytes, 16 * mib);
    EXPECT_EQ(failure.largest_free_bytes, mib);
    EXPECT_EQ(failure.pending_bytes, mib);
    EXPECT_EQ(failure.budget_bytes, 16 * mib);
    EXPECT_THAT(failure.what(), HasSubstr("budget 16 MiB): asked for 4 MiB"));
    EXPECT_THAT(failure.what(), HasSubstr("raise the budget"));
  }
}

}  // namespace
}  // namespace weir::test
