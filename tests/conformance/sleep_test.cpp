#include <thread>

#include "conformance/suite.hpp"

namespace weir::test {
namespace {

buffer labelled(pool& memory, const stream& on, const char* label, std::size_t bytes,
                std::uint8_t value) {
  const label_scope named(label);
  buffer made = memory.allocate(bytes, on);
  on.fill(made, value);
  return made;
}

bool has_pages(const device& gpu) {
  return detail::access::state(gpu).traits(memory::device).page_bytes != 0;
}

TEST_P(conformance, sleep_gives_all_back_and_wake_keeps_addresses_and_the_chosen_contents) {
  const stream work = gpu().make_stream();
  pool memory(gpu());
  if (!has_pages(gpu())) {
    EXPECT_THAT([&] { memory.sleep(); }, ThrowsMessage<invalid_argument>(HasSubstr("segments")));
    memory.wake();
    return;
  }
  const label_scope outer("model");
  const buffer weights = labelled(memory, work, "weights", 9 * mib + 1, 1);
  const buffer cache = labelled(memory, work, "cache", 32 * mib, 2);
  buffer freed = labelled(memory, work, "cache", 16 * mib, 3);
  memory.allocate(8 * mib, work).reset();

  memory.sleep({.keep_contents = false, .except_labels = {"weights"}});
  const bool stays = GetParam() == "cpu";
  EXPECT_LE(memory.stats().held_bytes, stays ? 10 * mib : 0);
  EXPECT_GE(memory.stats().sleeping_bytes, 47 * mib);
  EXPECT_EQ(memory.stats().spilled_bytes, stays ? 0 : 9 * mib + 256);
  EXPECT_THAT([&] { (void)memory.allocate(1, work); }, ThrowsMessage<error>(HasSubstr("asleep")));
  freed.reset();
  memory.trim();
  check_invariants(memory);

  memory.wake({.only_labels = {"model/weights"}});
  EXPECT_LE(memory.stats().held_bytes, 14 * mib);
  EXPECT_TRUE(holds_only(work, weights, 1));
  work.fill(weights, 4);
  EXPECT_TRUE(holds_only(work, labelled(memory, work, "meanwhile", 5 * mib, 5), 5));
  check_invariants(memory);

  memory.wake();
  memory.trim();
  work.fill(cache, 6);
  EXPECT_TRUE(holds_only(work, cache, 6));
  EXPECT_TRUE(holds_only(work, weights, 4));
  EXPECT_EQ(memory.stats().sleeping_bytes + memory.stats().spilled_bytes, 0U);
  EXPECT_LE(memory.stats().held_bytes, 44 * mib);
  check_invariants(memory);
}

TEST_P(conformance, sleep_waits_for_the_work_on_its_blocks) {
  if (!has_pages(gpu())) GTEST_SKIP() << "this back end has segments";
  const stream work = gpu().make_stream();
  pool memory(gpu());
  const buffer data = memory.allocate(4 * mib, work);
  const buffer seen = pool(gpu()).allocate(4 * mib, work);
  gate held(gpu(), work);
  work.fill(data, 7);
  work.copy(seen, data);
  const std::jthread opener([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    held.open();
  });
  memory.sleep({.keep_contents = false});
  EXPECT_EQ(memory.stats().held_bytes, 0U);
  EXPECT_TRUE(holds_only(work, seen, 7));
}

TEST_P(conformance, sleep_and_wake_without_room_lose_nothing_and_can_be_tried_again) {
  if (!has_pages(gpu())) GTEST_SKIP() << "this back end has segments";
  const stream work = gpu().make_stream();
  const shrunk_to small(gpu(), 64 * mib);
  pool memory(gpu(), {.host_limit_bytes = 24 * mib});
  const buffer weights = labelled(memory, work, "weights", 16 * mib, 1);
  buffer cache = labelled(memory, work, "cache", 32 * mib, 2);
  if (GetParam() != "cpu") {
    EXPECT_THAT([&] { memory.sleep(); },
                ThrowsMessage<out_of_memory>(HasSubstr("the host has no room")));
    EXPECT_TRUE(holds_only(work, cache, 2));
    EXPECT_TRUE(memory.try_allocate(1, work));
  }
  memory.sleep({.except_labels = {"cache"}});
  pool another(gpu());
  const buffer in_the_way = another.allocate(32 * mib, work);
  for (int i = 0; i < 2; ++i)
    EXPECT_THAT([&] { memory.wake(); }, ThrowsMessage<out_of_memory>(HasSubstr("lost nothing")));
  cache.reset();
  memory.wake();
  EXPECT_TRUE(holds_only(work, weights, 1));
}

}  // namespace
}  // namespace weir::test
