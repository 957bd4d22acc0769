// Capturing graphs, in the strictest mode.

#include "cuda/fixture.hpp"

namespace weir::test {
namespace {

template <class Record>
void capture_and_replay(CUstream handle, Record record) {
  captured_graph(handle, record).replay();
}

auto refused() {
  return ThrowsMessage<error>(HasSubstr("being captured"));
}

TEST_F(cuda_backend, running_out_of_memory_during_a_capture_frees_nothing_and_spoils_nothing) {
  const auto scope = current();
  const stream work = gpu().make_stream();
  const stream other = gpu().make_stream();
  pool memory(gpu(), {.budget = 64 * mib, .driver_allocated = true});
  buffer cached = memory.allocate(16 * mib, work);
  const buffer live = memory.allocate(24 * mib, work);
  work.fill(cached, 1);
  cached.reset();
  std::vector<std::uint64_t> moved;
  {
    const cuda::capture_scope declared(work);
    capture_and_replay(cuda::native(work), [&] {
      EXPECT_THAT([&] { (void)memory.allocate(32 * mib, work); }, refused());
      EXPECT_THAT([&] { (void)memory.allocate(32 * mib, other); }, refused());
      EXPECT_THAT([&] { (void)memory.allocate_making_room(32 * mib, other, moved); }, refused());
      EXPECT_THAT([&] { work.synchronize(); }, refused());
      memory.trim();
      work.fill(live, 5);
    });
  }
  EXPECT_EQ(memory.stats().driver_frees + memory.stats().host_waits, 0U);
  EXPECT_TRUE(holds_only(work, live, 5));
  EXPECT_EQ(memory.allocate(32 * mib, work).size(), 32 * mib);
}

TEST_F(cuda_backend, other_streams_allocate_during_a_capture_but_not_what_it_has_freed) {
  const auto scope = current();
  const stream work = gpu().make_stream({.eager_fences = true});
  const stream other = gpu().make_stream();
  pool memory(gpu(), {.budget = 8 * mib});
  buffer freed = memory.allocate(4 * mib, work);
  buffer beside;
  {
    const cuda::capture_scope declared(work);
    capture_and_replay(cuda::native(work), [&] {
      work.fill(freed, 1);
      freed.reset();
      beside = memory.allocate(4 * mib, other);
      other.fill(beside, 2);
      other.synchronize();
      EXPECT_FALSE(memory.try_allocate(4 * mib, other));
    });
  }
  EXPECT_TRUE(holds_only(other, beside, 2));
  EXPECT_TRUE(memory.try_allocate(4 * mib, other));
}

TEST_F(cuda_backend, a_foreign_stream_needs_no_scope) {
  const auto scope = current();
  CUstream handle = create_stream(CU_STREAM_DEFAULT);
  {
    const stream work = cuda::adopt_stream(gpu(), handle);
    const stream legacy = cuda::adopt_stream(gpu(), nullptr);
    const stream other = gpu().make_stream();
    pool memory(gpu(), {.budget = 8 * mib});
    const buffer live = memory.allocate(2 * mib, work);
    const buffer small = memory.allocate(mib, work);
    buffer freed = memory.allocate(2 * mib, work);
    capture_and_replay(handle, [&] {
      work.fill(memory.allocate(1, work), 1);
      EXPECT_THAT([&] { (void)memory.allocate(1, legacy); }, refused());
      freed.reset();
      work.fill(live, 5);
    });
    EXPECT_FALSE(memory.try_allocate(8 * mib, work));  // which makes up for the missing fence
    EXPECT_TRUE(memory.try_allocate(4 * mib, other));
    EXPECT_TRUE(holds_only(work, live, 5));
  }
  destroy_stream(handle);
}

TEST_F(cuda_backend, weirs_own_stream_is_not_fenced_in_a_capture_that_nobody_declared) {
  const auto scope = current();
  const stream work = gpu().make_stream();
  const stream other = gpu().make_stream();
  pool memory(gpu(), {.budget = 4 * mib});
  const buffer live = memory.allocate(2 * mib, work);
  work.fill(memory.allocate(2 * mib, work), 1);
  capture_and_replay(cuda::native(work), [&] {
    EXPECT_FALSE(memory.try_allocate(2 * mib, other));
    work.fill(live, 5);
  });
  EXPECT_TRUE(holds_only(work, live, 5));
}

TEST_F(cuda_backend, a_graph_keeps_its_temporaries_until_it_is_destroyed_and_done_in_any_mode) {
  const auto scope = current();
  const stream work = gpu().make_stream();
  for (const auto mode : {CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
                          CU_STREAM_CAPTURE_MODE_RELAXED}) {
    pool memory(gpu(), {.budget = 16 * mib});
    const buffer result = memory.allocate(4 * mib, work);
    const auto record = [&] {
      for (std::uint8_t value = 1; value <= 5; ++value) {
        const buffer temporary = memory.allocate(4 * mib, work);
        work.fill(temporary, value);
        work.copy(result, temporary);
      }
    };
    std::optional<captured_graph> graph;
    {
      const cuda::capture_scope declared(work);
      EXPECT_THAT([&] { (void)memory.allocate(1, work); }, refused());
      graph.emplace(cuda::native(work), record, mode);
    }
    memory.trim();
    EXPECT_EQ(memory.stats().graph_bytes, 4 * mib);
    std::vector<buffer> others = allocate_until_refused(memory, work);
    ASSERT_EQ(others.size(), 2U);
    for (const buffer& each : others) work.fill(each, 0xCC);
    {
      const gate held(gpu(), work);
      graph->launch();
      graph.reset();
      EXPECT_FALSE(memory.try_allocate(4 * mib, gpu().make_stream()));
    }
    EXPECT_TRUE(holds_only(work, result, 5));
    for (const buffer& each : others) EXPECT_TRUE(holds_only(work, each, 0xCC));
    EXPECT_TRUE(eventually([&] { return memory.try_allocate(4 * mib, work).has_value(); }));
  }
}

TEST_F(cuda_backend, a_capture_forks_through_weirs_events_or_native_ones) {
  const auto scope = current();
  const stream work = gpu().make_stream();
  const stream side = gpu().make_stream();
  CUstream native_side = cuda::native(side);
  CUevent point = nullptr;
  MUST(cuEventCreate, &point, CU_EVENT_DISABLE_TIMING);
  for (const bool is_native : {false, true}) {
    const auto order = [&](const stream& first, const stream& then) {
      if (!is_native) return then.wait(first.record());
      MUST(cuEventRecord, point, &first == &side ? native_side : cuda::native(work));
      MUST(cuStreamWaitEvent, cuda::native(then), point, 0);
    };
    pool memory(gpu());
    const buffer result = memory.allocate(mib, work);
    std::optional<captured_graph> graph;
    {
      const cuda::capture_scope declared(work);
      graph.emplace(cuda::native(work), [&] {
        order(work, side);
        side.fill(memory.allocate(mib, side), 1);
        work.fill(memory.allocate(mib, work), 2);
        EXPECT_EQ(memory.stats().graph_bytes, 2 * mib);
        order(side, work);
        const buffer both = memory.allocate(2 * mib, work);
        work.fill(both, 3);
        work.copy(result, span(both).subspan(mib, mib));
        EXPECT_THROW(work.record().synchronize(), invalid_argument);
      });
    }
    EXPECT_EQ(memory.stats().graph_bytes, (is_native ? 3 : 2) * mib);
    graph->replay();
    EXPECT_TRUE(holds_only(work, result, 3));
  }
  MUST(cuEventDestroy, point);
}

TEST_F(cuda_backend, a_scratchpad_gives_a_graph_nothing_that_it_will_give_again) {
  const auto scope = current();
  const stream work = gpu().make_stream();
  pool memory(gpu());
  pool pinned(gpu(), {.kind = memory::pinned});
  const buffer result = memory.allocate(4, work);
  scratchpad scratch(work, {memory, pinned});
  (void)scratch.allocate(memory::device, 1);
  const scratchpad::position start = scratch.mark();
  for (const bool is_declared : {true, false}) {
    std::optional<cuda::capture_scope> declared;
    if (is_declared) declared.emplace(work);
    captured_graph graph(cuda::native(work), [&] {
      work.copy(result, scratch.upload(std::array<std::uint8_t, 4>{7, 7, 7, 7})[0]);
    });
    declared.reset();
    scratch.rewind(start);
    const span later = scratch.upload(std::array<std::uint8_t, 4>{9, 9, 9, 9})[0];
    graph.replay();
    EXPECT_TRUE(holds_only(work, result, 7));
    EXPECT_TRUE(holds_only(work, later, 9));
    scratch.rewind(start);
  }
}

TEST_F(cuda_backend, weirs_own_stream_needs_no_scope) {
  const auto scope = current();
  const stream work = gpu().make_stream();
  pool memory(gpu());
  captured_graph graph(cuda::native(work), [&] { work.fill(memory.allocate(mib, work), 1); });
  const buffer later = memory.allocate(mib, work);
  work.fill(later, 2);
  graph.replay();
  EXPECT_TRUE(holds_only(work, later, 2));
  EXPECT_EQ(memory.stats().graph_bytes, mib);
}

TEST_F(cuda_backend, a_pool_may_end_before_its_graph) {
  const auto scope = current();
  const stream work = gpu().make_stream();
  std::optional<captured_graph> graph;
  {
    pool memory(gpu());
    const cuda::capture_scope declared(work);
    graph.emplace(cuda::native(work), [&] { work.fill(memory.allocate(mib, work), 1); });
  }
  graph->replay();
  EXPECT_NE(gpu().usage().pool_bytes, 0U);
  graph.reset();
  EXPECT_TRUE(eventually([&] { return gpu().usage().pool_bytes == 0; }));
}

TEST_F(cuda_backend, a_late_fence_stays_out_of_a_capture_that_was_to_be_announced_and_was_not) {
  const auto scope = current();
  CUstream handle = create_stream();
  {
    const stream work = cuda::adopt_stream(gpu(), handle, {.announced_captures = true});
    const stream other = gpu().make_stream();
    pool memory(gpu());
    const buffer live = memory.allocate(2 * mib, work);
    work.fill(memory.allocate(2 * mib, work), 1);
    capture_and_replay(handle, [&] {
      other.fill(memory.allocate(2 * mib, other), 2);
      work.fill(live, 5);
    });
    EXPECT_TRUE(holds_only(work, live, 5));
  }
  destroy_stream(handle);
}

TEST_F(cuda_backend, a_program_ends_while_a_stream_is_held) {
  const stream work = gpu().make_stream();
  std::optional<cuda::program> kernels(std::in_place, gpu(), test_kernels);
  const buffer result = pool(gpu()).allocate(4, work);
  cuda::launch(work, kernels->kernel("shallow"), {}, 1U, result);  // which loads it
  gate held(gpu(), work);
  cuda::launch(work, kernels->kernel("shallow"), {}, 5U, result);
  kernels.reset();
  held.open();
  EXPECT_THAT(contents(work, result), testing::ElementsAre(15, 0, 0, 0));
}

}  // namespace
}  // namespace weir::test
