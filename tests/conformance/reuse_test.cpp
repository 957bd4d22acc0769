// When a freed block is used again. Each race is forced: the old owner's write is held back until
// the new owner has had its chance.

#include <cstring>
#include <random>
#include <thread>

#include "conformance/suite.hpp"

namespace weir::test {
namespace {

TEST_P(conformance, a_stream_reuses_its_own_block_at_once_without_a_fence) {
  const stream work = gpu().make_stream();
  pool memory(gpu());
  const gate held(gpu(), work);
  for (int i = 0; i < 100; ++i) work.fill(memory.allocate(4 * mib, work), 1);
  const pool_stats stats = memory.stats();
  EXPECT_EQ(stats.driver_allocations, 1U);
  EXPECT_EQ(stats.fences + stats.stream_waits + stats.host_waits, 0U);
}

TEST_P(conformance, block_freed_on_a_busy_stream_is_not_written_early_by_another) {
  const stream a = gpu().make_stream();
  const stream b = gpu().make_stream();
  pool memory(gpu(), {.budget = 2 * mib});
  gate held(gpu(), a);
  a.fill(memory.allocate(2 * mib, a), 0xAA);
  const buffer reused = memory.allocate(2 * mib, b);
  b.fill(reused, 0xBB);
  let_run(b);
  held.open();
  a.synchronize();
  EXPECT_THAT(contents(b, reused), Each(0xBB));
  EXPECT_EQ(memory.stats().host_waits, 0U);
}

TEST_P(conformance, a_block_freed_on_a_destroyed_stream_still_waits_for_its_work) {
  pool memory(gpu(), {.budget = mib});
  std::optional a = gpu().make_stream();
  gate held(gpu(), *a);
  a->fill(memory.allocate(mib, *a), 0xAA);
  a.reset();
  const stream b = gpu().make_stream();
  const buffer reused = memory.allocate(mib, b);
  b.fill(reused, 0xBB);
  let_run(b);
  held.open();
  EXPECT_THAT(contents(b, reused), Each(0xBB));
}

TEST_P(conformance, free_space_moves_between_streams) {
  const stream a = gpu().make_stream();
  const stream b = gpu().make_stream();
  const stream c = gpu().make_stream();
  pool memory(gpu(), {.budget = 64 * mib});
  std::vector<buffer> pieces(64);
  for (buffer& each : pieces) each = memory.allocate(mib, a);
  for (std::size_t i = 0; i < pieces.size(); ++i) pieces[i].reset(i % 2 == 0 ? a : b);
  a.synchronize();
  b.synchronize();
  const buffer all = memory.allocate(64 * mib, c);
  EXPECT_EQ(memory.stats().held_bytes, 64 * mib);
}

TEST_P(conformance, a_failed_request_does_not_launder_a_pending_block) {
  const stream a = gpu().make_stream();
  const stream b = gpu().make_stream();
  const stream c = gpu().make_stream();
  pool memory(gpu(), {.budget = 64 * mib, .initial_bytes = 64 * mib});
  const buffer rest = memory.allocate(63 * mib, a);
  gate held(gpu(), a);
  a.fill(memory.allocate(mib, a), 0xAA);
  EXPECT_FALSE(memory.try_allocate(2 * mib, b));
  const buffer reused = memory.allocate(mib, c);
  c.fill(reused, 0xCC);
  let_run(c);
  held.open();
  a.synchronize();
  EXPECT_THAT(contents(c, reused), Each(0xCC));
}

TEST_P(conformance, used_on_makes_even_the_own_stream_wait) {
  const stream a = gpu().make_stream();
  const stream b = gpu().make_stream();
  pool memory(gpu(), {.budget = 2 * mib});
  buffer shared = memory.allocate(2 * mib, a);
  shared.used_on(b);
  gate held(gpu(), b);
  b.fill(shared, 0xBB);  // after `used_on`: what counts is the time of the free
  shared.reset();
  const buffer reused = memory.allocate(2 * mib, a);
  a.fill(reused, 0xAA);
  let_run(a);
  held.open();
  b.synchronize();
  EXPECT_THAT(contents(a, reused), Each(0xAA));
}

TEST_P(conformance, trim_leaves_what_a_stream_still_uses_and_does_not_wait) {
  const stream work = gpu().make_stream();
  pool memory(gpu());
  gate held(gpu(), work);
  work.fill(memory.allocate(4 * mib, work), 1);
  memory.trim();
  EXPECT_GE(memory.stats().held_bytes, 4 * mib);
  held.open();
  work.synchronize();
  memory.trim();
  EXPECT_EQ(memory.stats().held_bytes, 0U);
}

TEST_P(conformance, a_buffer_outlives_its_pool_and_its_stream) {
  const stream reader = gpu().make_stream();
  buffer survivor;
  {
    const stream work = gpu().make_stream();
    pool memory(gpu());
    survivor = memory.allocate(mib, work);
    work.fill(survivor, 9);
    reader.wait(work.record());
  }
  std::vector<std::uint8_t> host(mib);
  reader.download(std::span(host), survivor);
  survivor.reset(reader);
  reader.synchronize();
  EXPECT_THAT(host, Each(9));
}

TEST_P(conformance, the_host_never_gets_pinned_memory_that_a_copy_still_reads) {
  const stream work = gpu().make_stream();
  pool on_device(gpu());
  pool pinned(gpu(), {.kind = memory::pinned});
  const buffer target = on_device.allocate(4 * kib, work);
  const auto staged = [&](int value) {
    buffer staging = pinned.allocate(4 * kib, work);
    std::memset(span(staging).host_pointer(), value, staging.size());
    return staging;
  };
  gate held(gpu(), work);
  work.upload(target, std::span(static_cast<char*>(span(staged(1)).host_pointer()), 4 * kib));
  for (int i = 0; i < 600; ++i) staged(2);
  held.open();
  EXPECT_THAT(contents(work, target), Each(1));
}

TEST_P(conformance, a_loop_over_pinned_memory_stays_flat) {
  const stream work = gpu().make_stream();
  pool on_device(gpu());
  pool pinned(gpu(), {.kind = memory::pinned});
  const buffer target = on_device.allocate(mib, work);
  for (int i = 1; i <= 200; ++i) {
    const buffer staging = pinned.allocate(mib, work);
    const std::span bytes(static_cast<char*>(span(staging).host_pointer()), mib);
    std::memset(bytes.data(), i, mib);
    work.upload(target, bytes);
  }
  EXPECT_THAT(contents(work, target), Each(200));
  // A busy machine may hold up a real stream for long enough that the pool takes it for stalled.
  EXPECT_LE(pinned.stats().peak_held_bytes, (GetParam() == "sim" ? 6 : 40) * mib);
}

TEST_P(conformance, threads_share_a_tight_pool_and_keep_their_data) {
  pool memory(gpu(), {.budget = 6 * mib});
  std::atomic<int> served = 0;
  const auto work = [&](std::uint8_t value) {
    std::mt19937 random(value);
    stream own = gpu().make_stream();
    const stream helper = gpu().make_stream();
    for (int i = 0; i < 300; ++i) {
      if (i % 50 == 0) own = gpu().make_stream();
      if (i % 70 == 0) memory.trim();
      auto block = memory.try_allocate(16 + random() % (2 * mib), own);
      if (!block) continue;
      ++served;
      own.fill(*block, value);
      if (i % 3 == 0) continue;
      helper.wait(own.record());
      block->used_on(helper);
      std::array<std::uint8_t, 16> tail{};
      helper.download(std::span(tail), span(*block).subspan(block->size() - 16, 16));
      block->reset();
      helper.synchronize();
      ASSERT_THAT(tail, Each(value));
    }
  };
  {
    std::vector<std::jthread> threads;
    for (std::uint8_t value = 1; value <= 4; ++value) threads.emplace_back(work, value);
  }
  EXPECT_GT(served, 300);
  EXPECT_EQ(memory.stats().live_bytes, 0U);
  check_invariants(memory);
}

}  // namespace
}  // namespace weir::test
