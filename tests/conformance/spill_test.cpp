// Buffers that go to the host, and come back.

#include <atomic>
#include <mutex>
#include <thread>

#include "conformance/suite.hpp"
#include "support/scene.hpp"

namespace weir::test {
namespace {

using testing::ElementsAre;
using ids = std::vector<std::uint64_t>;

std::vector<spillable_buffer> filled(pool& memory, const stream& work,
                                     const std::vector<planned_buffer>& plans) {
  std::vector<spillable_buffer> buffers;
  for (const planned_buffer& each : plans) {
    buffers.push_back(memory.allocate_spillable(each.bytes, work, each.priority));
    work.fill(buffers.back(), static_cast<std::uint8_t>(buffers.size()));
  }
  return buffers;
}

void expect_intact(const stream& work, const std::vector<spillable_buffer>& buffers) {
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    EXPECT_TRUE(holds_only(work, buffers[i], static_cast<std::uint8_t>(i + 1))) << "buffer " << i;
  }
}

TEST_P(conformance, only_what_the_device_cannot_hold_spills_and_the_host_limit_holds) {
  const stream work = gpu().make_stream();
  pool memory(gpu(), {.budget = 64 * mib, .host_limit_bytes = 32 * mib});
  const auto buffers = filled(memory, work, std::vector<planned_buffer>(5, {16 * mib}));
  for (std::size_t i = 0; i < 5; ++i) {
    EXPECT_EQ(buffers[i].where(), i < 4 ? place::device : place::host);
  }
  const std::vector<std::uint8_t> fresh(16 * mib, 5);
  work.fill(buffers[4], 9);
  work.upload(buffers[4], std::span(fresh));
  EXPECT_THAT([&] { (void)memory.allocate_spillable(32 * mib, work); },
              ThrowsMessage<out_of_memory>(HasSubstr("16 MiB spilled of the 32 MiB")));
  EXPECT_FALSE(memory.try_allocate(1, work));
  expect_intact(work, buffers);
  EXPECT_EQ(memory.stats().live_bytes, 64 * mib);
  EXPECT_EQ(memory.stats().spilled_bytes, 16 * mib);
  EXPECT_EQ(memory.stats().peak_held_bytes, 64 * mib);
}

TEST_P(conformance, two_threads_that_make_room_at_once_move_one_buffer) {
  const stream work = gpu().make_stream();
  pool memory(gpu(), {.budget = 64 * mib});
  const auto buffers = filled(memory, work, std::vector<planned_buffer>(3, {16 * mib}));
  const buffer fixed = memory.allocate(16 * mib, work);
  std::array<ids, 2> moved;
  std::array<buffer, 2> taken;
  std::atomic<int> ready = 0;
  const auto ask = [&](std::size_t i) {
    const stream own = gpu().make_stream();
    for (++ready; ready != 2;) std::this_thread::yield();
    taken.at(i) = memory.allocate_making_room(8 * mib, own, moved.at(i));
    own.fill(taken.at(i), 0xEE);
    own.synchronize();
  };
  std::jthread(ask, 0), std::jthread(ask, 1);
  EXPECT_EQ(moved[0].size() + moved[1].size(), 1U);
  ids more;
  EXPECT_THROW((void)memory.allocate_making_room(48 * mib, work, more), out_of_memory);
  EXPECT_THAT(more, IsEmpty());
  EXPECT_EQ(memory.stats().spilled_bytes, 16 * mib);
  expect_intact(work, buffers);
}

TEST_P(conformance, the_lowest_priority_and_the_largest_go_first_and_come_back_last) {
  const stream work = gpu().make_stream();
  pool memory(gpu(), {.budget = 24 * mib});
  const auto buffers =
      filled(memory, work, {{4 * mib, 0}, {8 * mib, 1}, {8 * mib, 0}, {4 * mib, 2}});
  ids moved;
  buffer room = memory.allocate_making_room(12 * mib, work, moved);
  work.fill(room, 0xEE);
  EXPECT_THAT(moved, ElementsAre(buffers[2].id(), buffers[0].id()));
  moved.clear();
  memory.bring_back(work, moved);
  EXPECT_THAT(moved, IsEmpty());
  expect_intact(work, buffers);

  room.reset();
  memory.bring_back(work, moved);
  EXPECT_THAT(moved, ElementsAre(buffers[0].id(), buffers[2].id()));
  EXPECT_EQ(buffers[0].generation(), 2U);
  EXPECT_EQ(buffers[1].generation(), 0U);
  EXPECT_EQ(memory.stats().spilled_bytes, 0U);
  EXPECT_EQ(memory.stats().peak_spilled_bytes, 12 * mib);
  expect_intact(work, buffers);
}

TEST_P(conformance, a_buffer_stays_if_it_is_locked_or_need_not_move) {
  const stream work = gpu().make_stream();
  pool memory(gpu(), {.budget = 18 * mib});
  auto buffers = filled(memory, work, {{2 * mib, 0}, {8 * mib, 1}, {8 * mib, 2}});
  ids moved;
  std::unique_lock in_place(buffers[1]);
  memory.allocate_making_room(8 * mib, work, moved).reset();
  EXPECT_THAT(moved, ElementsAre(buffers[2].id()));
  EXPECT_THROW((void)memory.allocate_making_room(16 * mib, work, moved), out_of_memory);
  in_place.unlock();
  {
    const std::lock_guard on_the_host(buffers[2]);
    memory.bring_back(work, moved);
  }
  EXPECT_EQ(memory.allocate_making_room(16 * mib, work, moved).size(), 16 * mib);
  EXPECT_THAT(moved, ElementsAre(buffers[2].id(), buffers[1].id()));
  expect_intact(work, buffers);
}

TEST_P(conformance, a_move_comes_after_the_work_of_every_stream_that_uses_the_buffer) {
  const stream home = gpu().make_stream();
  const stream writer = gpu().make_stream();
  const stream mover = gpu().make_stream();
  pool memory(gpu(), {.budget = 2 * mib});
  spillable_buffer data = memory.allocate_spillable(2 * mib, home);
  data.used_on(writer);
  gate held(gpu(), writer);
  writer.fill(data, 7);
  const std::jthread opener([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));  // the move's chance to be early
    held.open();
  });
  ids moved;
  const buffer room = memory.allocate_making_room(2 * mib, mover, moved);
  mover.fill(room, 0xEE);
  EXPECT_TRUE(holds_only(home, data, 7));
  EXPECT_TRUE(holds_only(mover, room, 0xEE));
}

TEST_P(conformance, pools_take_back_each_others_free_memory_before_one_spills) {
  const shrunk_to small(gpu(), 64 * mib);
  const stream work = gpu().make_stream();
  pool hoarder(gpu());
  pool memory(gpu());
  work.fill(hoarder.allocate(48 * mib, work), 1);
  EXPECT_THAT(memory.predict(std::array{planned_buffer{40 * mib}}), ElementsAre(place::device));
  EXPECT_EQ(memory.allocate_spillable(40 * mib, work).where(), place::device);
  EXPECT_LE(hoarder.stats().held_bytes, 24 * mib);
}

TEST_P(conformance, a_prediction_counts_on_a_siblings_free_memory_after_what_spills) {
  const shrunk_to small(gpu(), 64 * mib);
  const stream work = gpu().make_stream();
  pool hoarder(gpu());
  pool memory(gpu(), {.budget = 16 * mib, .host_limit_bytes = 64 * mib});
  work.fill(hoarder.allocate(40 * mib, work), 1);
  const std::array plans{planned_buffer{20 * mib, 1}, planned_buffer{12 * mib, 0}};
  EXPECT_THAT(memory.predict(plans), ElementsAre(place::host, place::device));
  EXPECT_EQ(memory.allocate_all(plans, work).back().where(), place::device);
}

TEST_P(conformance, headroom_has_a_line_in_the_ledger_and_no_pool_takes_it) {
  const shrunk_to small(gpu(), 32 * mib);
  const stream work = gpu().make_stream();
  pool memory(gpu());
  const buffer most = memory.allocate(24 * mib, work);
  EXPECT_THAT([&] { (void)memory.allocate(16 * mib, work); },
              ThrowsMessage<out_of_memory>(HasSubstr(", headroom ")));
  const memory_usage now = gpu().usage();
  EXPECT_GE(now.pool_bytes, 24 * mib);
  EXPECT_EQ(now.kernel_stack_bytes + now.headroom_bytes + now.pool_bytes + now.other_bytes +
                now.available_bytes,
            now.capacity_bytes);
  EXPECT_THROW(gpu().set_headroom(SIZE_MAX), invalid_argument);
}

TEST_P(conformance, predictions_come_true_in_random_scenes) {
  if (emulated && GetParam() == "cpu")
    GTEST_SKIP() << "QEMU never forgets a page that was reserved";
  scene_tally tally;
  for (std::uint64_t seed = 0; seed < 40 && !HasFailure(); ++seed) {
    const shrunk_to small(gpu(), 64 * mib);
    run_scene(gpu(), 64 * mib, seed, tally);
  }
  EXPECT_GT(tally.on_device, 100U);
  EXPECT_GT(tally.on_host, 5U);
}

TEST_P(conformance, a_spilled_buffer_outlives_its_pool) {
  const stream work = gpu().make_stream();
  spillable_buffer survivor = pool(gpu(), {.budget = 0}).allocate_spillable(kib, work);
  work.fill(survivor, 3);
  EXPECT_EQ(survivor.where(), place::host);
  EXPECT_THAT(contents(work, survivor), Each(3));
  survivor.reset(work);
  EXPECT_EQ(survivor.size() + survivor.id(), 0U);
}

TEST_P(conformance, buffers_are_used_and_freed_while_another_thread_moves_them) {
  pool memory(gpu(), {.budget = 8 * mib});
  std::atomic<int> rounds = 0;
  const auto use = [&](std::uint8_t value) {
    const stream own = gpu().make_stream();
    for (int i = 0; i < 30 || rounds < 30; ++i) {
      spillable_buffer data = memory.allocate_spillable(2 * mib, own);
      std::unique_lock in_place(data);
      own.fill(data, value);
      in_place.unlock();
      own.synchronize();
      in_place.lock();
      ASSERT_TRUE(holds_only(own, data, value));
    }
  };
  const std::jthread mover([&](const std::stop_token& stop) {
    const stream own = gpu().make_stream();
    for (ids moved; !stop.stop_requested(); ++rounds) {
      try {
        own.fill(memory.allocate_making_room(6 * mib, own, moved), 0xEE);
      } catch (const out_of_memory&) {
        // Both were locked.
      }
      memory.bring_back(own, moved);
      own.synchronize();
    }
  });
  std::jthread(use, 1), std::jthread(use, 2);
  EXPECT_LE(memory.stats().peak_held_bytes, 8 * mib);
  EXPECT_EQ(memory.stats().spilled_bytes, 0U);
}

TEST_P(conformance, no_other_thread_moves_a_buffer_between_taking_its_span_and_using_it) {
  pool memory(gpu(), {.budget = 8 * mib});
  const stream work = gpu().make_stream();
  spillable_buffer data = memory.allocate_spillable(6 * mib, work);
  const auto is_moved_out = [&] {
    ids moved;
    std::jthread([&] {
      try {
        memory.allocate_making_room(4 * mib, work, moved).reset();
        memory.bring_back(work, moved);
      } catch (const out_of_memory&) {
        EXPECT_TRUE(moved.empty());
      }
    }).join();
    return !moved.empty();
  };

  const span first = data;
  const span second = data;
  work.fill(first, 1);
  EXPECT_FALSE(is_moved_out());
  work.fill(second.subspan(0, 6 * mib), 2);
  EXPECT_TRUE(is_moved_out());

  std::ignore = span(data);  // as for a launch that weir does not see
  EXPECT_FALSE(is_moved_out());
  work.synchronize();
  EXPECT_TRUE(is_moved_out());

  std::jthread([&] { std::ignore = span(data); }).join();
  EXPECT_TRUE(is_moved_out());
  EXPECT_TRUE(holds_only(work, data, 2));
}

}  // namespace
}  // namespace weir::test
