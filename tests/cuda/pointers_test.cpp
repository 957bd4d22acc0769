#include <weir/cuda_pointers.hpp>

#include <random>
#include <thread>

#include "cuda/fixture.hpp"

namespace weir::test {
namespace {

/// A stream of the program's, whose work is held back until the end.
class held_stream {
 public:
  held_stream(const device& gpu, CUstream handle)
      : gpu_(gpu), view_(cuda::adopt_stream(gpu, handle)), held_(gpu, view_) {}

  void fill(void* address, std::uint8_t value) const {
    view_.fill(cuda::adopt_memory(gpu_, address, mib), value);
  }

  /// Fills the block on `next` first, if that is not ordered after this stream.
  bool comes_before(CUstream next, void* address) {
    const event done = view_.record();
    return comes_before(next, address, done);
  }

  bool comes_before(CUstream next, void* address, const event& done) {
    const stream later = cuda::adopt_stream(gpu_, next);
    const adopted_memory block = cuda::adopt_memory(gpu_, address, mib);
    later.fill(block, 0xBB);
    let_run(later);
    held_.open();
    done.synchronize();
    return holds_only(later, block, 0xBB);
  }

  [[nodiscard]] event record() const { return view_.record(); }

 private:
  device gpu_;
  stream view_;
  gate held_;
};

TEST_F(cuda_backend, a_pointer_pool_forgets_streams_that_are_never_named_again) {
  const cuda::pointer_pool memory(gpu());
  std::vector<CUstream> handles(1000);  // all at once, so that no handle comes back
  for (CUstream& each : handles) each = create_stream();
  void* const kept = memory.allocate(kib, handles[0]);
  for (CUstream each : handles) {
    memory.free(memory.allocate(kib, each), each);
    cuda::adopt_stream(gpu(), each).synchronize();
  }
  // Each stream that weir still knows has a slot.
  EXPECT_LT(detail::access::state(gpu().make_stream()).slot(), 300U);
  memory.free(kept, handles[0]);
  for (CUstream each : handles) destroy_stream(each);
  EXPECT_EQ(memory.pool().stats().live_bytes, 0U);
}

TEST_F(cuda_backend, a_pointer_is_not_reused_early_by_a_stream_with_a_dead_ones_handle) {
  const cuda::pointer_pool memory(gpu(), {.budget = mib});
  CUstream first = create_stream();
  held_stream held(gpu(), first);
  void* const address = memory.allocate(mib, first);
  held.fill(address, 0xAA);
  const event done = held.record();
  memory.free(address, first);
  destroy_stream(first);

  CUstream second = create_stream();
  EXPECT_TRUE(second == first || stand_in() == nullptr);
  EXPECT_EQ(memory.allocate(mib, second), address);
  EXPECT_TRUE(held.comes_before(second, address, done));
  destroy_stream(second);
}

// The free does not ask whose handle it is, so its fence passes while the dead stream's is pending.
TEST_F(cuda_backend, a_free_on_a_dead_streams_handle_says_nothing_of_that_streams_work) {
  const cuda::pointer_pool memory(gpu(), {.budget = 2 * mib});
  CUstream first = create_stream();
  CUstream third = create_stream();
  held_stream held(gpu(), first);
  void* const address = memory.allocate(mib, first);
  void* const other = memory.allocate(mib, first);
  held.fill(address, 0xAA);
  const event done = held.record();
  memory.free(address, first);
  destroy_stream(first);

  CUstream second = create_stream();
  memory.free(other, second);
  cuda::adopt_stream(gpu(), second).synchronize();
  EXPECT_EQ(memory.allocate(2 * mib, third), address);
  EXPECT_TRUE(held.comes_before(third, address, done));
  destroy_stream(second);
  destroy_stream(third);
}

TEST_F(cuda_backend, a_block_is_anyones_once_its_work_is_done_however_many_frees_are_stalled) {
  const cuda::pointer_pool memory(gpu(), {.budget = 16 * mib, .initial_bytes = 16 * mib});
  CUstream stalled = create_stream();
  CUstream other = create_stream();
  void* const large = memory.allocate(15 * mib, stalled);
  void* const between = memory.allocate(kib, stalled);
  void* const hole = memory.allocate(kib, stalled);
  void* const wall = memory.allocate(kib, stalled);
  memory.free(hole, stalled);
  for (int i = 0; i < 100; ++i) memory.free(memory.allocate(kib, stalled), stalled);
  memory.free(large, stalled);
  cuda::adopt_stream(gpu(), stalled).synchronize();
  {
    const held_stream held(gpu(), stalled);
    for (int i = 0; i < 1000; ++i) memory.free(memory.allocate(kib, stalled), stalled);
    EXPECT_EQ(memory.allocate(15 * mib, other), large);
    EXPECT_EQ(memory.pool().stats().stream_waits, 0U);
  }
  for (void* each : {between, wall}) memory.free(each, stalled);
  destroy_stream(stalled);
  destroy_stream(other);
}

TEST_F(cuda_stand_in, a_warm_pair_takes_four_calls_at_most_and_none_if_it_need_not_ask) {
  const auto scope = current();
  CUstream own = create_stream();
  const auto calls_for_a_pair = [&](CUstream on, stream_options streams) {
    const cuda::pointer_pool memory(gpu(), {}, streams);
    std::vector<void*> taken(50);
    std::size_t before = 0;
    for (int round = 0; round < 24; ++round) {
      if (round == 4) before = stand_in()->calls("");
      for (void*& each : taken) each = memory.allocate(kib, on);
      for (void* each : taken) memory.free(each, on);
    }
    return static_cast<double>(stand_in()->calls("") - before) / 1000;
  };
  for (CUstream on : {own, CUstream{}, CU_STREAM_PER_THREAD})
    EXPECT_LE(calls_for_a_pair(on, {.eager_fences = true}), 4);
  EXPECT_EQ(calls_for_a_pair(own, {.eager_fences = true, .announced_captures = true}), 2);
  EXPECT_EQ(calls_for_a_pair(own, {.eager_fences = false}), 1);
  EXPECT_EQ(calls_for_a_pair(own, {.announced_captures = true}), 0);
  EXPECT_EQ(calls_for_a_pair(nullptr, {.eager_fences = false}), 0);
  destroy_stream(own);
}

TEST_F(cuda_backend, an_announced_capture_is_kept_intact) {
  const auto scope = current();
  CUstream handle = create_stream();
  for (const bool eager : {false, true}) {
    const cuda::pointer_pool memory(gpu(), {}, {.eager_fences = eager, .announced_captures = true});
    void* const address = memory.allocate(mib, handle);
    {
      const cuda::capture_scope announced(cuda::adopt_stream(gpu(), handle));
      const captured_graph graph(handle, [&] {
        memory.free(memory.allocate(kib, handle), handle);
        memory.free(address, handle);
      });
      EXPECT_EQ(memory.pool().stats().live_bytes, 0U);
      EXPECT_EQ(memory.pool().stats().graph_bytes, kib);
    }
    EXPECT_TRUE(eventually([&] { return memory.pool().stats().graph_bytes == 0; }));
    memory.free(memory.allocate(mib, handle), handle);
  }
  destroy_stream(handle);
}

TEST_F(cuda_backend, a_pointer_may_be_freed_on_another_stream_once_its_own_is_gone) {
  const cuda::pointer_pool memory(gpu(), {.budget = mib});
  CUstream first = create_stream();
  CUstream second = create_stream();
  void* const address = memory.allocate(mib, first);
  destroy_stream(first);
  held_stream held(gpu(), second);
  held.fill(address, 0xAA);
  memory.free(address, second);
  EXPECT_EQ(memory.allocate(mib, nullptr), address);
  EXPECT_TRUE(held.comes_before(nullptr, address));
  destroy_stream(second);
}

TEST_F(cuda_backend, pointers_come_from_the_graphs_memory_in_a_capture_that_nobody_declared) {
  const cuda::pointer_pool memory(gpu());
  CUstream handle = create_stream();
  void* const address = memory.allocate(mib, handle);
  {
    const auto scope = current();
    void* temporary = nullptr;
    const captured_graph graph(handle, [&] {
      temporary = memory.allocate(mib, handle);
      memory.free(temporary, handle);
      EXPECT_EQ(memory.allocate(mib, handle), temporary);
      memory.free(temporary, handle);
      memory.free(address, handle);
    });
    for (int i = 0; i < 2; ++i) {
      void* const later = memory.allocate(2 * mib / (i + 1), handle);
      EXPECT_NE(later, temporary);
      memory.free(later, handle);
    }
    EXPECT_EQ(memory.pool().stats().graph_bytes, mib);
  }
  EXPECT_TRUE(eventually([&] { return memory.pool().stats().graph_bytes == 0; }));
  EXPECT_EQ(memory.pool().stats().live_bytes, 0U);
  memory.free(memory.allocate(mib, handle), handle);
  destroy_stream(handle);
}

TEST_F(cuda_backend, what_must_wait_for_the_context_is_put_off_during_a_capture) {
  const cuda::pointer_pool memory(gpu());
  void* const first = memory.allocate_sync(mib);
  void* const second = memory.allocate_sync(mib);
  std::optional<cuda::program> kernels(std::in_place, gpu(), test_kernels);
  const stream work = gpu().make_stream();
  {
    const auto scope = current();
    const cuda::capture_scope declared(work);
    const captured_graph graph(cuda::native(work), [&] {
      memory.free_sync(first);
      memory.free_sync(first);  // it is logged, and not remembered
      kernels.reset();
    });
  }
  EXPECT_EQ(memory.pool().stats().live_bytes, 2 * mib);
  memory.free_sync(second);
  EXPECT_EQ(memory.pool().stats().live_bytes, 0U);
}

TEST_F(cuda_stand_in, a_pointer_stays_taken_if_an_undeclared_capture_fails_the_wait) {
  const cuda::pointer_pool memory(gpu());
  void* const address = memory.allocate_sync(mib);
  stand_in()->fail("cuCtxSynchronize", 0, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  memory.free_sync(address);
  EXPECT_EQ(memory.pool().stats().live_bytes, mib);
}

TEST_F(cuda_backend, pointers_serve_threads_on_their_default_streams) {
  const cuda::pointer_pool memory(gpu());
  for (int round = 0; round < 3; ++round) {
    std::vector<std::jthread> threads(4);
    for (std::jthread& each : threads) {
      each = std::jthread([&] {
        for (int i = 0; i < 50; ++i) {
          memory.free(memory.allocate(kib, CU_STREAM_PER_THREAD), CU_STREAM_PER_THREAD);
        }
      });
    }
  }
  EXPECT_EQ(memory.pool().stats().live_bytes, 0U);
  EXPECT_THROW(cuda::pointer_pool(gpu(), {.kind = memory::pinned}), invalid_argument);
  EXPECT_THROW(cuda::pointer_pool(open("cpu")), invalid_argument);
}

TEST_F(cuda_backend, a_pointer_that_another_gpu_uses_is_kept_for_it_without_a_wait_on_the_host) {
  std::optional<device> second;
  try {
    second = open("cuda:1");
  } catch (const error& missing) {
    GTEST_SKIP() << missing.what();
  }
  const stream there = second->make_stream();
  const cuda::pointer_pool memory(gpu());
  void* const address = memory.allocate(mib, nullptr);
  const gate held(*second, there);
  EXPECT_TRUE(memory.used_on(address, cuda::native(there)));
  memory.free(address, nullptr);
  EXPECT_NE(memory.allocate(mib, nullptr), address);
}

TEST_F(cuda_backend, two_pointer_pools_with_other_promises_share_their_memory) {
  const cuda::pointer_pool lazy(gpu(), {.budget = 4 * mib}, {.eager_fences = false});
  void* const first = lazy.allocate(3 * mib, nullptr);
  {
    const cuda::pointer_pool eager(lazy, {.eager_fences = true});
    EXPECT_THROW((void)eager.allocate(3 * mib, nullptr), std::bad_alloc);
    eager.free(eager.allocate(mib, nullptr), nullptr);
  }
  EXPECT_EQ(lazy.pool().stats().live_bytes, 3 * mib);
  lazy.free(first, nullptr);
}

TEST_F(cuda_backend,
       the_legacy_streams_own_blocks_do_not_make_blocking_streams_wait_for_each_other) {
  CUstream stalled = create_stream(CU_STREAM_DEFAULT);
  CUstream other = create_stream(CU_STREAM_DEFAULT);
  {
    const cuda::pointer_pool memory(gpu(), {.initial_bytes = 8 * mib});
    void* const first = memory.allocate(4 * mib, nullptr);
    const gate held(gpu(), cuda::adopt_stream(gpu(), stalled));
    memory.free(first, nullptr);
    (void)memory.allocate(6 * mib, other);  // a miss, which looks at the legacy stream
    const event passed = cuda::adopt_stream(gpu(), other).record();
    EXPECT_TRUE(eventually([&] { return passed.done(); }));
  }
  for (CUstream each : {stalled, other}) destroy_stream(each);
}

TEST_F(cuda_backend, others_get_those_blocks_once_it_is_idle_or_behind_it_at_the_limit) {
  CUstream other = create_stream();
  {
    const cuda::pointer_pool roomy(gpu());
    void* const first = roomy.allocate(4 * mib, nullptr);
    roomy.free(first, nullptr);
    EXPECT_EQ(roomy.allocate(4 * mib, other), first);
    EXPECT_EQ(roomy.pool().stats().fences, 0U);

    const cuda::pointer_pool tight(gpu(), {.budget = 2 * mib});
    void* const address = tight.allocate(2 * mib, nullptr);
    held_stream held(gpu(), nullptr);
    held.fill(address, 0xAA);
    tight.free(address, nullptr);
    EXPECT_EQ(tight.allocate(2 * mib, other), address);
    EXPECT_TRUE(held.comes_before(other, address));
  }
  destroy_stream(other);
}

TEST_F(cuda_backend, a_pointer_pool_ends_with_blocks_left_while_a_stream_is_held) {
  const stream work = gpu().make_stream();
  {
    const gate held(gpu(), work);
    const cuda::pointer_pool memory(gpu());
    work.fill(cuda::adopt_memory(gpu(), memory.allocate(mib, cuda::native(work)), mib), 1);
  }
  EXPECT_TRUE(eventually([&] { return gpu().usage().pool_bytes == 0; }));
}

TEST_F(cuda_stand_in, a_stream_of_another_gpu_counts_once_for_a_block_through_any_front) {
  const device second = open("cuda:1");
  const stream there = second.make_stream();
  const cuda::pointer_pool memory(gpu());
  const cuda::pointer_pool other_front(memory, {.eager_fences = false});
  void* const address = memory.allocate(mib, nullptr);
  for (int i = 0; i < 1000; ++i) memory.used_on(address, cuda::native(there));
  EXPECT_LT(detail::access::state(second.make_stream()).slot(), 5U);
  const gate held(second, there);
  other_front.free(address, nullptr);
  EXPECT_NE(other_front.allocate(mib, nullptr), address);
}

TEST_F(cuda_backend, a_free_that_is_not_made_is_told_without_a_sink) {
  const cuda::pointer_pool memory(gpu());
  int unknown = 0;
  testing::internal::CaptureStderr();
  memory.free(&unknown, nullptr);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("weir: ignored the free"));
}

TEST_F(cuda_backend, a_pointer_pool_with_the_option_spills_and_frees_on_either_side) {
  const cuda::pointer_pool memory(gpu(), {.budget = 64 * mib, .spill = spill_options{0.5}});
  CUstream own = create_stream();
  CUstream other = create_stream();
  const stream view = cuda::adopt_stream(gpu(), own);
  std::vector<void*> all(10);
  for (void*& each : all) each = memory.allocate(10 * mib, own);
  EXPECT_EQ(memory.pool().stats().spilled_bytes, 70 * mib);
  const adopted_memory last = cuda::adopt_memory(gpu(), all.back(), mib);
  view.fill(last, 7);
  EXPECT_TRUE(holds_only(view, last, 7));
  EXPECT_TRUE(memory.used_on(all.back(), other));
  for (void* each : all) memory.free(each, own);
  EXPECT_EQ(memory.pool().stats().spilled_bytes + memory.pool().stats().live_bytes, 0U);
  destroy_stream(own);
  destroy_stream(other);
  gpu().set_headroom(0);
}

TEST_F(cuda_backend, threads_spill_bare_pointers_of_random_sizes_and_lose_no_byte) {
  const cuda::pointer_pool memory(gpu(), {.budget = 32 * mib, .spill = spill_options{}});
  const auto churn = [&](unsigned seed) {
    std::mt19937 random(seed);
    const stream work = gpu().make_stream();
    std::array<std::optional<adopted_memory>, 12> ends;
    std::array<void*, 12> blocks{};
    for (std::size_t step = 0; step < 300 + blocks.size(); ++step) {
      const auto slot = static_cast<std::uint8_t>((step < 300 ? random() : step) % blocks.size());
      EXPECT_TRUE(!ends.at(slot) || holds_only(work, *ends.at(slot), slot));
      memory.free(blocks.at(slot), cuda::native(work));
      if (step >= 300) continue;
      const std::size_t bytes = 256 + random() % (random() % 3 == 0 ? 2 * kib : 8 * mib);
      auto* const made = static_cast<std::byte*>(memory.allocate(bytes, cuda::native(work)));
      blocks.at(slot) = made;
      work.fill(ends.at(slot).emplace(cuda::adopt_memory(gpu(), made + bytes - 256, 256)), slot);
    }
    work.synchronize();
  };
  std::jthread(churn, 1), std::jthread(churn, 2);
  const pool_stats after = memory.pool().stats();
  EXPECT_GT(after.peak_spilled_bytes, 16 * mib);
  EXPECT_LE(after.peak_held_bytes, 32 * mib);
  EXPECT_EQ(after.spilled_bytes + after.live_bytes, 0U);
}

TEST_F(cuda_backend, a_stream_that_is_adopted_twice_is_one_but_a_later_one_with_its_handle_is_not) {
  const auto id_of = [&](CUstream handle) {
    return detail::access::state(cuda::adopt_stream(gpu(), handle)).id();
  };
  CUstream first = create_stream();
  const stream kept = cuda::adopt_stream(gpu(), first);
  const std::uint64_t own = detail::access::state(kept).id();
  if (gpu().info().name.starts_with("cuda")) {
    EXPECT_EQ(id_of(first), own);
  }
  destroy_stream(first);
  CUstream second = create_stream();
  EXPECT_NE(id_of(second), own);
  destroy_stream(second);
}

}  // namespace
}  // namespace weir::test
