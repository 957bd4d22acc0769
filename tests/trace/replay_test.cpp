#include "trace/replay/replay.hpp"

#include <random>

#include "conformance/suite.hpp"
#include "support/files.hpp"
#include "trace/read/builder.hpp"
#include "trace/replay/player.hpp"
#include "trace/replay/verifier.hpp"

namespace weir::test {
namespace {

/// Frees on any stream, whichever one allocated.
detail::trace random_trace(std::uint64_t streams, std::uint64_t largest) {
  std::mt19937_64 random(3);
  detail::trace_builder builder(detail::trace_format::rmm_csv);
  for (int step = 0; step < 600; ++step) {
    const std::uint64_t address = random() % 24;
    if (random() % 2 == 0) builder.free(address, detail::recorded_stream{random() % streams});
    const std::uint64_t draw = random();
    const auto bytes = static_cast<std::int64_t>(draw % (largest >> random() % 20));
    builder.allocate(address, bytes, {random() % streams});
  }
  return builder.finish();
}

TEST_P(conformance, a_trace_with_four_streams_replays_verified) {
  const detail::trace calls = random_trace(4, 3 * mib);
  for (const auto budget :
       {std::optional<std::size_t>(), std::optional(3 * calls.peak_live_bytes)}) {
    const auto result = detail::replay(calls, gpu(), {.budget_bytes = budget, .verify = true});
    EXPECT_EQ(result.stats.peak_live_bytes, calls.peak_live_bytes);
    EXPECT_EQ(result.stats.live_bytes, 0U);
  }
}

TEST_P(conformance, verification_notices_one_wrong_byte) {
  const device other = open("sim");  // so that the fault does not count against this test
  const device& on = gpu().info().name == "sim" ? other : gpu();
  const stream checking = on.make_stream();
  const buffer block = pool(on).allocate(3 * mib + 1, checking);
  const auto verifier = detail::make_verifier(on);
  checking.fill(block, 7);
  checking.fill(span(block).subspan(3 * mib, 1), 8);
  verifier->expect(checking, block, 7);
  checking.synchronize();
  EXPECT_THAT([&] { verifier->finish(); }, ThrowsMessage<error>(HasSubstr("overwritten")));
}

TEST_P(conformance, a_frame_that_repeats_soon_needs_no_driver_call) {
  const detail::trace frame = random_trace(1, 30 * mib);
  const stream work = gpu().make_stream();
  pool memory(gpu());
  const buffer weights = memory.allocate(5 * mib + 3, work);
  detail::player calls(frame, memory, {work});
  std::vector<std::size_t> allocations;
  std::vector<std::size_t> fences;
  for (int i = 0; i < 5; ++i) {
    calls.play();
    calls.free_the_rest();
    work.synchronize();
    allocations.push_back(memory.stats().driver_allocations);
    fences.push_back(memory.stats().fences);
  }
  // The second run may need again a segment that the first gave back. Only that needs a fence.
  const bool gave_back = memory.stats().driver_frees != 0;
  // Where pages move, a frame with too many holes costs calls each time, and not memory.
  const detail::memory_traits traits = detail::access::state(gpu()).traits(weir::memory::device);
  if (gave_back && traits.page_bytes != 0 && traits.pages == detail::page_kind::movable) {
    // They move in steps of 2 MiB, which shows in so small a pool.
    EXPECT_LE(memory.stats().peak_held_bytes, memory.stats().peak_live_bytes / 4 * 5 + 2 * mib);
    return;
  }
  allocations.erase(allocations.begin());
  EXPECT_THAT(allocations, Each(allocations.front()));
  EXPECT_THAT(fences, Each(gave_back ? fences.front() : 0));
}

}  // namespace
}  // namespace weir::test
