// The pointer pool, and the functions that PyTorch calls.

#include <weir/cuda_pointers.hpp>

#include <thread>

#include "../python/src/allocators.hpp"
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
    const cuda::capture_scope announced(cuda::adopt_stream(gpu(), handle));
    const captured_graph graph(handle, [&] {
      EXPECT_THAT([&] { (void)memory.allocate(1, handle); },
                  ThrowsMessage<error>(HasSubstr("captured")));
      memory.free(address, handle);
    });
    EXPECT_EQ(memory.pool().stats().live_bytes, 0U);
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

TEST_F(cuda_backend, a_pointer_can_be_freed_but_not_allocated_during_a_capture) {
  const cuda::pointer_pool memory(gpu());
  CUstream handle = create_stream();
  void* const address = memory.allocate(mib, handle);
  {
    const auto scope = current();
    const captured_graph graph(handle, [&] {
      EXPECT_THAT([&] { (void)memory.allocate(1, handle); },
                  ThrowsMessage<error>(HasSubstr("captured")));
      memory.free(address, handle);
    });
  }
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

class under_pytorch : public cuda_backend {
 protected:
  void SetUp() override {
    cuda_backend::SetUp();
    if (IsSkipped()) return;
    python::pytorch_gpus = &pools_.emplace(64 * mib, stream_options{.eager_fences = false});
    side_ = create_stream();
  }

  void TearDown() override {
    pools_.reset();
    if (side_ != nullptr) destroy_stream(side_);
    cuda_backend::TearDown();
  }

  std::size_t live_on(int gpu) { return pools_->pool_at(gpu).stats().live_bytes; }

  std::optional<python::gpu_allocator> pools_;
  CUstream side_ = nullptr;
};

TEST_F(under_pytorch, only_the_request_over_the_budget_fails) {
  EXPECT_EQ(weir_pytorch_cuda_allocate(0, 0, nullptr), nullptr);
  weir_pytorch_cuda_free(nullptr, 0, 0, nullptr);
  EXPECT_THAT([] { weir_pytorch_cuda_allocate(128 * mib, 0, nullptr); },
              ThrowsMessage<std::exception>(HasSubstr("out of memory")));
  void* const address = weir_pytorch_cuda_allocate(mib, 0, nullptr);
  EXPECT_EQ(live_on(0), mib);
  weir_pytorch_cuda_free(address, mib, 0, nullptr);
  EXPECT_EQ(live_on(0), 0U);
  EXPECT_THROW(weir_pytorch_cuda_allocate(1, -1, nullptr), invalid_argument);
}

TEST_F(under_pytorch, record_stream_keeps_a_block_until_that_stream_is_done) {
  void* const address = weir_pytorch_cuda_allocate(64 * mib, 0, nullptr);
  held_stream held(gpu(), side_);
  held.fill(address, 0xAA);
  weir_pytorch_cuda_record_stream(address, side_);
  weir_pytorch_cuda_record_stream(&held, side_);
  weir_pytorch_cuda_free(address, 64 * mib, 0, nullptr);
  EXPECT_EQ(weir_pytorch_cuda_allocate(64 * mib, 0, nullptr), address);
  EXPECT_TRUE(held.comes_before(nullptr, address));
}

TEST_F(under_pytorch, a_block_of_another_gpu_goes_back_to_its_own_pool) {
  std::optional<device> second;
  try {
    second = open("cuda:1");
  } catch (const error& missing) {
    GTEST_SKIP() << missing.what();
  }
  const stream there = second->make_stream();
  const auto scope = current();
  void* const address = weir_pytorch_cuda_allocate(mib, 1, cuda::native(there));
  EXPECT_EQ(live_on(1), mib);

  const stream here = cuda::adopt_stream(gpu(), side_);
  const event used = here.record();
  weir_pytorch_cuda_record_stream(address, side_);
  const std::size_t waits = stand_in() != nullptr ? stand_in()->calls("cuEventSynchronize") : 0;
  weir_pytorch_cuda_free(address, mib, 1, cuda::native(there));
  EXPECT_TRUE(stand_in() == nullptr || stand_in()->calls("cuEventSynchronize") == waits + 1);
  EXPECT_TRUE(used.done());
  EXPECT_EQ(live_on(1) + live_on(0), 0U);
  pools_.reset();
}

TEST_F(under_pytorch, a_warm_step_puts_nothing_on_the_stream) {
  if (stand_in() == nullptr) GTEST_SKIP() << "this test needs the stand-in driver";
  const auto step = [&] {
    weir_pytorch_cuda_free(weir_pytorch_cuda_allocate(mib, 0, side_), mib, 0, side_);
    return stand_in()->calls("cuEventRecord") + stand_in()->calls("cuMemCreate");
  };
  const std::size_t after_the_first = step();
  EXPECT_EQ(step(), after_the_first);
}

}  // namespace
}  // namespace weir::test
