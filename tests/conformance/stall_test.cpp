// A stream may stall on another one, or on the host, and a pool with room must not get in the way.

#include "conformance/suite.hpp"

namespace weir::test {
namespace {

// In a collective, the first stream gets no further until the second has come as far.
TEST_P(conformance, a_stream_runs_on_while_the_one_that_freed_before_it_is_stalled) {
  for (const bool eager : {false, true}) {
    for (const std::size_t bytes : {2 * mib, 80 * mib}) {
      pool memory(gpu());
      const stream stalled = gpu().make_stream({.eager_fences = eager});
      const stream other = gpu().make_stream({.eager_fences = eager});
      const gate held(gpu(), stalled);
      stalled.fill(span(memory.allocate(bytes, stalled)).subspan(0, kib), 1);
      stalled.record();
      const buffer own = memory.allocate(bytes, other);
      ASSERT_EQ(memory.stats().stream_waits + memory.stats().host_waits, 0U);
      other.fill(span(own).subspan(0, kib), 2);
      EXPECT_TRUE(holds_only(other, span(own).subspan(0, kib), 2));
    }
  }
}

TEST_P(conformance, the_host_stages_a_whole_batch_behind_a_gate_that_it_opens_later) {
  const stream work = gpu().make_stream();
  pool on_device(gpu());
  pool pinned(gpu(), {.kind = memory::pinned});
  const buffer target = on_device.allocate(12 * kib, work);
  gate held(gpu(), work);
  for (std::size_t i = 0; i < 12; ++i) {
    const buffer staging = pinned.allocate(2 * mib, work);
    const std::span bytes = span(staging).as<std::uint8_t>().first(kib);
    std::fill(bytes.begin(), bytes.end(), i);
    work.upload(span(target).subspan(i * kib, kib), bytes);
  }
  held.open();
  const std::vector<std::uint8_t> arrived = contents(work, target);
  for (std::size_t i = 0; i < 12; ++i) EXPECT_EQ(arrived[i * kib], i);
  EXPECT_LE(pinned.stats().host_waits, 6U);
}

TEST_P(conformance, growing_buffers_do_not_wait_long_for_a_stalled_stream) {
  const stream stalled = gpu().make_stream();
  const stream other = gpu().make_stream();
  pool memory(gpu(), {.driver_allocated = true});
  const buffer known = memory.allocate(kib, stalled);
  const gate held(gpu(), stalled);
  stalled.fill(known, 1);
  for (const stream& on : {other, stalled}) {
    for (std::size_t bytes = 3 * mib; bytes < 12 * mib; bytes += mib) {
      on.fill(span(memory.allocate(bytes, on)).subspan(0, kib), 1);
    }
  }
  EXPECT_EQ(memory.stats().stream_waits, 0U);
}

TEST_P(conformance, buffers_that_keep_growing_leave_no_trail_of_memory) {
  const stream work = gpu().make_stream();
  pool memory(gpu());
  std::vector<buffer> caches(6);
  for (std::size_t step = 1; step <= 300; ++step) {
    for (buffer& each : caches) each = memory.allocate(step * 40 * kib, work);
  }
  const pool_stats stats = memory.stats();
  EXPECT_LE(stats.peak_held_bytes, stats.peak_live_bytes / 10 * 16);
  EXPECT_LE(stats.driver_allocations, 100U);
}

}  // namespace
}  // namespace weir::test
