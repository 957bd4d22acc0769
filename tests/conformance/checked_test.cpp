// Each kind of bug is planted in a checked pool.

#include <cstring>
#include <random>
#include <thread>

#include "conformance/suite.hpp"

namespace weir::test {
namespace {

/// Writes a byte at that distance from the span's start, as a faulty kernel would.
void stray_write(const stream& on, span from, std::ptrdiff_t offset) {
  const detail::location place = detail::access::locate(from);
  const std::size_t at = place.offset + static_cast<std::size_t>(offset);
  const std::size_t start = detail::round_down(at, 4 * kib);
  const std::unique_ptr<detail::region> overlay = place.base->make_overlay();
  detail::access::state(on).fill(
      {overlay ? overlay.get() : place.base, start, at + 1 - start, at, 1}, 7);
}

std::string faults_of(pool& memory) try {
  memory.check();
  return "";
} catch (const error& found) {
  return found.what();
}

#define SKIP_UNDER_A_TOOL                                           \
  if (detail::access::state(gpu()).traits(memory::device).poisoned) \
  GTEST_SKIP() << "AddressSanitizer reports these itself"

TEST_P(conformance, a_checked_pool_finds_a_write_just_outside_a_block) {
  SKIP_UNDER_A_TOOL;
  pool memory(gpu(), {.checked = true});
  const stream work = gpu().make_stream();
  const buffer first = memory.allocate(1024, work);
  const label_scope named("weights");
  const buffer second = memory.allocate(1001, work);
  buffer third = memory.allocate(3 * mib, work, 4 * kib);
  for (const span each : {span(first), span(second), span(third)}) work.fill(each, 1);
  EXPECT_EQ(faults_of(memory), "");

  stray_write(work, first, 1024);
  stray_write(work, second, -4);
  stray_write(work, third, 3 * mib + 200);
  third.reset();
  const std::string faults = faults_of(memory);
  EXPECT_THAT(faults, HasSubstr("block 1 (1024 bytes) was written at offset 1024, past its end"));
  EXPECT_THAT(faults,
              HasSubstr("2 (\"weights\", 1001 bytes) was written at offset -4, before its"));
  EXPECT_THAT(faults, HasSubstr("offset 3145928, past its end"));
  EXPECT_EQ(faults_of(memory), "");
  EXPECT_TRUE(holds_only(work, second, 1));
  EXPECT_EQ(memory.stats().live_bytes, 2025U);
  EXPECT_THROW(pool(gpu()).check(), invalid_argument);
}

TEST_P(conformance, a_checked_pool_finds_a_write_after_a_free_also_once_the_block_has_moved_on) {
  SKIP_UNDER_A_TOOL;
  pool memory(gpu(), {.budget = 8 * mib, .checked = true});
  const stream work = gpu().make_stream();
  const stream other = gpu().make_stream();
  for (const bool is_shared : {false, true}) {
    buffer block = memory.allocate(5000, work);
    const span stale = block;
    if (is_shared) block.used_on(other);
    block.reset();
    const buffer next = memory.allocate(5000, work);
    EXPECT_FALSE(overlap(next, stale));
    EXPECT_EQ(faults_of(memory), "");
    EXPECT_TRUE(holds_only(work, stale, 0xDD));
    stray_write(work, stale, 12);
    work.synchronize();
    for (int i = 0; i < 4; ++i) memory.allocate(mib, work).reset();
    EXPECT_THAT(faults_of(memory), HasSubstr("written at offset 12, after it was freed"));
  }
}

TEST_P(conformance, a_checked_pool_guards_host_memory_and_each_request_of_a_scratchpad) {
  SKIP_UNDER_A_TOOL;
  pool pinned(gpu(), {.kind = memory::pinned, .checked = true});
  pool on_device(gpu(), {.checked = true});
  const stream work = gpu().make_stream();
  scratchpad scratch(work, scratch_pools(pinned, on_device));
  scratch.allocate(memory::pinned, 10).as<char>().data()[10] = 0;
  stray_write(work, scratch.allocate(memory::device, 16), 16);
  EXPECT_THAT(faults_of(pinned), HasSubstr("offset 10, past its end"));
  EXPECT_THAT(faults_of(on_device), HasSubstr("offset 16, past its end"));
}

TEST_P(conformance, a_checked_pool_finds_a_missing_wait_though_the_work_happens_to_be_done) {
  pool memory(gpu(), {.checked = true});
  const std::array streams{gpu().make_stream(), gpu().make_stream(), gpu().make_stream()};
  const event too_early = streams[0].record();
  const buffer block = memory.allocate(1024, streams[0]);
  streams[1].wait(too_early);
  streams[1].fill(span(block).subspan(512, 4), 1);
  EXPECT_THAT(faults_of(memory), HasSubstr("used at offset 512 by a stream that does not wait"));

  const buffer behind_two_waits = memory.allocate(1024, streams[0]);
  streams[1].wait(streams[0].record());
  streams[2].wait(streams[1].record());
  streams[2].fill(behind_two_waits, 1);
  const buffer behind_the_host = memory.allocate(1024, streams[0]);
  streams[0].synchronize();
  streams[1].fill(behind_the_host, 1);
  if (gpu().info().name != "sim") {
    const buffer behind_a_native_event = memory.allocate(1024, streams[0]);
    streams[1].wait(through_a_native_event(gpu(), streams[0].record()));
    streams[1].fill(behind_a_native_event, 1);
    streams[1].synchronize();
  }
  for (const stream& each : streams) each.synchronize();
  EXPECT_EQ(faults_of(memory), "");
}

TEST_P(conformance, a_checked_pool_finds_nothing_in_sound_threads_and_gives_all_back) {
  pool memory(gpu(), {.budget = 32 * mib, .checked = true});
  const auto use = [&](unsigned seed) {
    std::minstd_rand random(seed);
    const std::array streams{gpu().make_stream(), gpu().make_stream()};
    std::array<buffer, 4> blocks;
    for (std::size_t i = 0; i < repeats(1000); ++i) {
      buffer& block = blocks.at(random() % blocks.size());
      const stream& home = streams.at(random() % 2);
      const stream& user = streams.at(random() % 2);
      block = memory.allocate(1 + random() % (mib >> random() % 16), home);
      user.wait(home.record());
      user.fill(block, 1);
      block.used_on(user);
    }
  };
  {
    const std::jthread first(use, 1);
    const std::jthread second(use, 2);
  }
  EXPECT_EQ(faults_of(memory), "");
  EXPECT_EQ(memory.stats().live_bytes, 0U);
  EXPECT_LE(memory.stats().peak_live_bytes, 10 * mib);
  EXPECT_TRUE(eventually([&] {
    memory.trim();
    return memory.stats().held_bytes == 0;
  }));
  check_invariants(memory);
}

TEST_P(conformance, a_checked_pool_reuses_what_a_stalled_stream_has_freed) {
  pool memory(gpu(), {.budget = 8 * mib, .checked = true});
  const stream work = gpu().make_stream();
  gate stalled(gpu(), work);
  for (int i = 0; i < 3; ++i) work.fill(memory.allocate(5 * mib, work), 1);
  const buffer last = memory.allocate(5 * mib, work);
  work.fill(last, 2);
  stalled.open();
  EXPECT_TRUE(holds_only(work, last, 2));
  EXPECT_EQ(faults_of(memory), "");
}

TEST_P(conformance, a_checked_pool_spills_as_it_predicts) {
  pool memory(gpu(), {.budget = 8 * mib, .checked = true});
  const stream work = gpu().make_stream();
  const std::vector<planned_buffer> plans(3, {.bytes = 4 * mib});
  const std::vector<place> places = memory.predict(plans);
  const std::vector<spillable_buffer> all = memory.allocate_all(plans, work);
  for (std::size_t i = 0; i < all.size(); ++i) {
    EXPECT_EQ(all[i].where(), places[i]);
    work.fill(all[i], 3);
  }
  std::vector<std::uint64_t> moved;
  const buffer large = memory.allocate_making_room(6 * mib, work, moved);
  EXPECT_FALSE(moved.empty());
  for (const spillable_buffer& each : all) EXPECT_TRUE(holds_only(work, each, 3));
  EXPECT_EQ(faults_of(memory), "");
}

TEST_P(conformance, a_checked_pool_has_its_guards_again_after_a_sleep) {
  SKIP_UNDER_A_TOOL;
  if (detail::access::state(gpu()).traits(memory::device).page_bytes == 0)
    GTEST_SKIP() << "only pages sleep";
  pool memory(gpu(), {.checked = true});
  const stream work = gpu().make_stream();
  const buffer kept = memory.allocate(mib, work);
  buffer freed_asleep = memory.allocate(mib, work);
  memory.allocate(mib, work).reset();
  memory.sleep({.keep_contents = false});
  freed_asleep.reset();
  EXPECT_EQ(memory.stats().held_bytes, 0U);
  memory.wake();
  EXPECT_EQ(faults_of(memory), "");
  stray_write(work, kept, mib);
  EXPECT_THAT(faults_of(memory), HasSubstr("past its end"));
  EXPECT_EQ(memory.stats().live_bytes, mib);
}

TEST_P(conformance, a_checked_pool_that_ends_says_what_nobody_has_asked_for) {
  SKIP_UNDER_A_TOOL;
  const stream work = gpu().make_stream();
  buffer outlives = pool(gpu(), {.checked = true}).allocate(100, work);
  stray_write(work, outlives, 100);
  work.synchronize();
  testing::internal::CaptureStderr();
  outlives.reset();
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("offset 100, past its end"));
}

}  // namespace
}  // namespace weir::test
