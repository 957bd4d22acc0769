// No destructor waits for a stream, which may be waiting for this very thread.

#include "conformance/suite.hpp"

namespace weir::test {
namespace {

TEST_P(conformance, a_pool_ends_while_its_stream_is_held_and_its_memory_goes_back_unasked) {
  for (const bool segments : {false, true}) {
    std::optional<stream> work = gpu().make_stream();
    const buffer seen = pool(gpu(), {.budget = 2 * mib}).allocate(mib, *work);
    gate held(gpu(), *work);
    const std::size_t before = gpu().usage().pool_bytes;
    {
      pool memory(gpu(), {.driver_allocated = segments});
      const buffer data = memory.allocate(mib, *work);
      work->fill(data, 7);
      work->copy(seen, data);
    }
    const event copied = work->record();
    work.reset();
    EXPECT_TRUE(gpu().usage().pool_bytes > before || gpu().info().name == "sim");
    held.open();
    EXPECT_TRUE(eventually([&] { return gpu().usage().pool_bytes == before; }));
    const stream later = gpu().make_stream();
    later.wait(copied);
    EXPECT_TRUE(holds_only(later, seen, 7));
  }
}

TEST_P(conformance,
       the_memory_of_a_pool_that_has_ended_is_back_when_its_stream_has_been_waited_for) {
  const stream work = gpu().make_stream();
  gate held(gpu(), work);
  const std::size_t before = gpu().usage().pool_bytes;
  work.fill(pool(gpu()).allocate(mib, work), 7);
  held.open();
  work.synchronize();
  EXPECT_EQ(gpu().usage().pool_bytes, before);
}

TEST_P(conformance, a_request_that_needs_the_memory_of_a_pool_that_has_ended_waits_for_it) {
  const stream work = gpu().make_stream();
  const shrunk_to small(gpu(), 64 * mib);
  gate held(gpu(), work);
  work.fill(pool(gpu()).allocate(40 * mib, work), 7);
  const std::jthread opener = open_soon(held);
  EXPECT_TRUE(pool(gpu()).try_allocate(40 * mib, gpu().make_stream()));
}

// A driver may wait for the whole device when it takes memory back.
TEST_P(conformance, pools_end_while_a_stream_that_is_none_of_theirs_is_held) {
  const stream work = gpu().make_stream();
  const stream stalled = gpu().make_stream();
  const std::size_t before = gpu().usage().pool_bytes;
  {
    const gate held(gpu(), stalled);
    for (const memory kind : {memory::device, memory::pinned})
      (void)pool(gpu(), {.kind = kind, .driver_allocated = true}).allocate(mib, work);
  }
  EXPECT_TRUE(eventually([&] { return gpu().usage().pool_bytes == before; }));
}

}  // namespace
}  // namespace weir::test
