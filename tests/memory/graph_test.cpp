// Memory for graphs, on `sim`.

#include "support/fixtures.hpp"

namespace weir::test {
namespace {

/// Layers whose sizes all follow the batch. Gives what the last one made.
buffer run_layers(pool& memory, const stream& on, std::size_t batch_bytes) {
  buffer x = memory.allocate(batch_bytes, on);
  for (int layer = 0; layer < 4; ++layer) {
    const buffer wide = memory.allocate(batch_bytes * 7 / 2, on);
    sim::launch(on, {x}, {wide});
    buffer next = memory.allocate(batch_bytes, on);
    sim::launch(on, {wide, x}, {next});
    x = std::move(next);
  }
  return x;
}

using graphs = on_sim;

TEST_F(graphs, five_sizes_share_what_the_largest_needs_in_any_order_and_beside_other_blocks) {
  const auto taken_by = [](std::span<const std::size_t> batches, bool is_warm) {
    const device card = sim::make_device({.memory_bytes = 80 * gib});
    const stream on = card.make_stream();
    pool memory(card, {.initial_bytes = is_warm ? 4 * gib : 0});
    const graph_memory shared;
    std::vector<sim::graph> all;
    std::vector<buffer> others;
    for (const std::size_t batch : batches) {
      all.push_back(sim::capture(
          on, [&] { run_layers(memory, on, batch * mib); }, shared));
      others.push_back(memory.allocate(3 * mib + 5, on));
    }
    for (const sim::graph& each : all) sim::replay(on, each);
    EXPECT_THAT(faults_after_running(card), IsEmpty());
    check_invariants(memory);
    return static_cast<double>(memory.stats().graph_bytes);
  };
  std::array<std::size_t, 5> batches{9, 33, 131, 260, 517};
  const double alone = taken_by(std::span(batches).last(1), false);
  EXPECT_EQ(alone, 517 * 5.5 * mib);
  do {
    EXPECT_LE(taken_by(batches, false) / alone, 1.1) << testing::PrintToString(batches);
    EXPECT_LE(taken_by(batches, true) / alone, 1.1) << testing::PrintToString(batches);
  } while (std::next_permutation(batches.begin(), batches.end()));
}

TEST_F(graphs, a_block_grows_into_idle_memory_beside_another_streams_free) {
  pool tight(gpu, {.initial_bytes = 12 * mib});
  const stream busy = gpu.make_stream();
  const stream done = gpu.make_stream();
  buffer pending = tight.allocate(2 * mib, busy);
  buffer merged = tight.allocate(2 * mib, done);
  buffer idle = tight.allocate(2 * mib, done);
  buffer place = tight.allocate(4 * mib, done);
  const buffer end = tight.allocate(2 * mib, done);
  merged.reset();
  place.reset();
  done.synchronize();
  const sim::graph graph = sim::capture(work, [&] {
    buffer first = tight.allocate(4 * mib, work);
    busy.fill(pending, 1);
    pending.reset();
    idle.reset();
    done.synchronize();
    first.reset();
    work.fill(tight.allocate(6 * mib, work), 2);
  });
  check_invariants(tight);
  EXPECT_EQ(tight.stats().graph_bytes, 6 * mib);
  EXPECT_EQ(tight.stats().held_bytes, 12 * mib);
  sim::replay(work, graph);
  EXPECT_THAT(faults_after_running(gpu), IsEmpty());
}

TEST_F(graphs, hundreds_take_only_their_bytes_and_give_them_back) {
  std::vector<sim::graph> all;
  while (all.size() < 500)
    all.push_back(sim::capture(work, [&] { work.fill(memory.allocate(64 * kib, work), 1); }));
  EXPECT_EQ(memory.stats().graph_bytes, all.size() * 64 * kib);
  EXPECT_LE(memory.stats().held_bytes, 34 * mib);
  all.clear();
  memory.trim();
  EXPECT_EQ(driver().used_bytes(), 0U);
}

TEST_F(graphs, their_memory_is_neither_lent_nor_trimmed_and_the_message_names_it) {
  std::optional<graph_memory> shared(std::in_place);
  (void)sim::capture(
      work, [&] { memory.allocate(600 * mib, work).reset(); }, *shared);
  memory.trim();
  pool sibling(gpu);
  EXPECT_FALSE(sibling.try_allocate(600 * mib, work));
  EXPECT_THAT([&] { (void)memory.allocate(600 * mib, work); },
              ThrowsMessage<out_of_memory>(HasSubstr("kept for graphs 600 MiB")));
  shared.reset();
  EXPECT_TRUE(sibling.try_allocate(600 * mib, work));
}

TEST_F(graphs, a_result_that_is_freed_later_waits_for_its_readers_and_for_the_graph) {
  pool tight(gpu, {.budget = 4 * mib});
  buffer result;
  std::optional<sim::graph> graph =
      sim::capture(work, [&] { work.fill(result = tight.allocate(4 * mib, work), 1); });
  sim::replay(work, *graph);
  work.synchronize();
  detail::sim_expect(work, result, 1);
  result.reset();
  const stream other = gpu.make_stream();
  EXPECT_FALSE(tight.try_allocate(4 * mib, other));
  graph.reset();
  other.fill(tight.allocate(4 * mib, other), 2);
}

TEST_F(graphs, a_buffer_that_may_move_is_refused_and_so_is_an_event_outside_its_capture) {
  event inside;
  (void)sim::capture(work, [&] {
    EXPECT_THAT([&] { (void)memory.allocate_spillable(1, work); },
                ThrowsMessage<error>(HasSubstr("being captured")));
    EXPECT_THAT([&] { memory.sleep(); }, ThrowsMessage<error>(HasSubstr("being captured")));
    inside = work.record();
  });
  EXPECT_THROW(gpu.make_stream().wait(inside), invalid_argument);
  EXPECT_THROW((void)inside.done(), invalid_argument);
}

TEST(sim_graphs, a_replay_over_a_block_that_was_handed_out_again_is_a_fault) {
  const device gpu = sim::make_device();
  const stream work = gpu.make_stream();
  pool memory(gpu);
  buffer input = memory.allocate(mib, work);
  const sim::graph graph = sim::capture(work, [&] { sim::launch(work, {input}, {}); });
  sim::replay(work, graph);
  input.reset();
  const buffer next = memory.allocate(mib, work);
  EXPECT_THAT(faults_after_running(gpu), IsEmpty());
  sim::replay(work, graph);
  EXPECT_THAT(faults_after_running(gpu), testing::ElementsAre(HasSubstr("handed out again")));
}

TEST(sim_graphs, two_branches_that_nothing_orders_race) {
  const device gpu = sim::make_device();
  const stream work = gpu.make_stream();
  const stream side = gpu.make_stream();
  const buffer data = pool(gpu).allocate(1, work);
  sim::replay(work, sim::capture(work, [&] {
                side.wait(work.record());
                side.fill(data, 1);
                work.fill(data, 2);
                work.wait(side.record());
              }));
  EXPECT_THAT(faults_after_running(gpu), testing::ElementsAre(HasSubstr("unordered")));
}

TEST_F(graphs, an_eager_stream_that_has_joined_a_capture_can_still_free) {
  const sim::queue_handle raw = sim::create_queue(gpu);
  pool tight(gpu, {.budget = 8 * mib});
  {
    const stream branch = sim::adopt_stream(gpu, raw);
    buffer older = tight.allocate(8 * mib, branch);
    branch.fill(older, 1);
    const sim::graph graph = sim::capture(work, [&] {
      branch.wait(work.record());
      older.reset();
      work.wait(branch.record());
    });
  }
  sim::destroy_queue(gpu, raw);
  work.fill(tight.allocate(8 * mib, work), 2);
  EXPECT_THAT(faults_after_running(gpu), IsEmpty());
}

TEST_F(graphs, captures_on_ever_new_streams_share_what_one_needs) {
  const graph_memory shared;
  pool own(gpu);
  std::vector<sim::graph> all;
  while (all.size() < 200) {
    const stream fresh = gpu.make_stream();
    all.push_back(sim::capture(
        fresh, [&] { fresh.fill(own.allocate(3 * mib, fresh), 1); }, shared));
  }
  EXPECT_EQ(own.stats().graph_bytes, 3 * mib);
  for (const sim::graph& each : all) sim::replay(work, each);
  EXPECT_THAT(faults_after_running(gpu), IsEmpty());
}

}  // namespace
}  // namespace weir::test
