#include <thread>

#include "conformance/suite.hpp"

namespace weir::test {
namespace {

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
  const std::jthread opener = open_soon(held);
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

TEST_P(conformance, a_label_that_is_to_keep_or_wake_and_that_no_block_has_changes_nothing) {
  if (!has_pages(gpu())) GTEST_SKIP() << "this back end has segments";
  const stream work = gpu().make_stream();
  pool memory(gpu());
  const buffer weights = labelled(memory, work, "weights", 4 * mib, 1);
  const auto refused = ThrowsMessage<invalid_argument>(HasSubstr("\"weight\""));
  EXPECT_THAT(
      [&] {
        memory.sleep({.keep_contents = false, .except_labels = {"weights", "weight"}});
      },
      refused);
  EXPECT_TRUE(holds_only(work, weights, 1));
  memory.sleep({.except_labels = {"a cache that is gone"}});
  EXPECT_THAT([&] { memory.wake({.only_labels = {"weight"}}); }, refused);
  EXPECT_THROW((void)memory.allocate(1, work), error);
  memory.wake({.only_labels = {"weights"}});
  EXPECT_TRUE(holds_only(work, weights, 1));
}

TEST_P(conformance, a_buffer_keeps_its_own_label_or_none_through_its_moves) {
  if (!has_pages(gpu())) GTEST_SKIP() << "this back end has segments";
  const stream work = gpu().make_stream();
  pool memory(gpu(), {.budget = 16 * mib});
  std::optional<label_scope> named("weights");
  const spillable_buffer weights = memory.allocate_spillable(6 * mib, work);
  named.reset();
  const spillable_buffer nameless = memory.allocate_spillable(6 * mib, work);
  work.fill(weights, 1);
  work.fill(nameless, 2);
  std::vector<std::uint64_t> moved;
  named.emplace("cache");
  (void)memory.allocate_making_room(16 * mib, work, moved);
  named.reset();
  memory.sleep({.keep_contents = false, .except_labels = {"weights"}});  // which are on the host
  memory.wake();
  named.emplace("cache");
  memory.bring_back(work, moved);
  named.reset();
  ASSERT_EQ(moved.size(), 4U);

  memory.sleep({.except_labels = {"cache"}});
  memory.wake();
  EXPECT_TRUE(holds_only(work, nameless, 2));
  memory.sleep({.keep_contents = false, .except_labels = {"weights"}});
  memory.wake();
  EXPECT_TRUE(holds_only(work, weights, 1));
}

TEST_P(conformance, a_buffer_that_still_sleeps_is_not_moved_to_make_room) {
  if (!has_pages(gpu()) || GetParam() == "cpu") GTEST_SKIP() << "what is kept does not sleep here";
  for (const bool checked : {false, true}) {
    const stream work = gpu().make_stream();
    pool memory(gpu(), {.budget = 32 * mib, .checked = checked});
    const buffer weights = labelled(memory, work, "weights", 8 * mib, 1);
    std::optional<label_scope> named("cache");
    const spillable_buffer cache = memory.allocate_spillable(16 * mib, work);
    named.reset();
    work.fill(cache, 2);
    memory.sleep();
    memory.wake({.only_labels = {"weights"}});
    std::vector<std::uint64_t> moved;
    EXPECT_THROW((void)memory.allocate_making_room(30 * mib, work, moved), out_of_memory);
    EXPECT_THAT(moved, IsEmpty());
    memory.wake();
    EXPECT_TRUE(holds_only(work, cache, 2));
  }
}

TEST_P(conformance, a_checked_pool_guards_what_is_awake_and_in_the_order_of_its_stream) {
  if (!has_pages(gpu())) GTEST_SKIP() << "this back end has segments";
  const stream work = gpu().make_stream();
  pool memory(gpu(), {.checked = true});
  const buffer weights = labelled(memory, work, "weights", 256, 1);
  const buffer cache = labelled(memory, work, "cache", 8 * mib, 2);
  const buffer seen = pool(gpu()).allocate(mib, work);
  memory.sleep({.except_labels = {"cache"}});
  memory.wake({.only_labels = {"weights"}});
  buffer first = labelled(memory, work, "first", mib, 7);
  gate held(gpu(), work);
  work.copy(seen, first);
  first.reset();
  const buffer second = memory.allocate(1000, work);
  memory.wake();
  held.open();
  EXPECT_TRUE(holds_only(work, seen, 7));
  memory.check();
}

}  // namespace
}  // namespace weir::test
