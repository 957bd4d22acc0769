// Contexts, kinds of memory, and drivers that refuse.

#include <thread>

#include "cuda/fixture.hpp"

namespace weir::test {
namespace {

using testing::ElementsAre;

CUcontext current_context() {
  CUcontext found = nullptr;
  MUST(cuCtxGetCurrent, &found);
  return found;
}

TEST_F(cuda_backend, it_is_the_best_device_and_lives_in_the_primary_context) {
  EXPECT_EQ(open().info().name, "cuda:0");
  CUcontext primary = nullptr;
  MUST(cuDevicePrimaryCtxRetain, &primary, 0);
  EXPECT_EQ(cuda::context(gpu()), primary);
  EXPECT_EQ(pool(gpu()).allocate(8, cuda::adopt_context(primary).make_stream()).size(), 8U);
  EXPECT_EQ(current_context(), nullptr);
  MUST(cuDevicePrimaryCtxRelease, 0);
}

TEST_F(cuda_backend, a_context_of_the_programs_is_a_device_on_the_same_ledger) {
  CUcontext own = nullptr;
  MUST(cuCtxCreate, &own, nullptr, 0, 0);
  CUstream primarys = create_stream();
  {
    const device adopted = cuda::adopt_context(own);
    const stream work = cuda::adopt_context(own).make_stream();
    pool memory(adopted);
    const buffer data = memory.allocate(4 * mib, work);
    work.fill(data, 3);
    EXPECT_TRUE(holds_only(work, data, 3));
    EXPECT_EQ(gpu().usage().pool_bytes, 4 * mib);
    EXPECT_THROW(gpu().make_stream().fill(data, 0), invalid_argument);
    EXPECT_THAT([&] { (void)cuda::adopt_stream(adopted, primarys); },
                ThrowsMessage<invalid_argument>(HasSubstr("another context")));
    EXPECT_EQ(current_context(), own);
  }
  destroy_stream(primarys);
  MUST(cuCtxDestroy, own);
  EXPECT_THROW((void)cuda::adopt_context(nullptr), invalid_argument);
}

TEST_F(cuda_backend, memory_of_the_programs_is_adopted_if_the_device_can_address_it) {
  const auto scope = current();
  const stream work = gpu().make_stream();
  CUdeviceptr own = 0;
  MUST(cuMemAlloc, &own, kib);
  void* const address = detail::cu::as_pointer(own + 10);
  const adopted_memory adopted = cuda::adopt_memory(gpu(), address, 100);
  work.fill(adopted, 4);
  EXPECT_TRUE(holds_only(work, adopted, 4));
  EXPECT_EQ(cuda::pointer(adopted), address);
  EXPECT_EQ(span(adopted).host_pointer(), nullptr);
  MUST(cuMemFree, own);

  const buffer mapped = pool(gpu(), {.kind = memory::mapped}).allocate(8, work);
  const adopted_memory again = cuda::adopt_memory(gpu(), span(mapped).host_pointer(), 8);
  EXPECT_EQ(cuda::pointer(again), cuda::pointer(mapped));
  EXPECT_THROW((void)cuda::adopt_memory(gpu(), nullptr, 8), invalid_argument);
  EXPECT_THROW((void)cuda::adopt_memory(gpu(), cuda::pointer(mapped), SIZE_MAX), invalid_argument);
}

TEST_F(cuda_backend, what_belongs_to_another_back_end_is_refused) {
  const device cpu = open("cpu");
  const stream foreign = cpu.make_stream();
  EXPECT_THROW((void)cuda::context(cpu), invalid_argument);
  EXPECT_THROW((void)cuda::native(foreign), invalid_argument);
  EXPECT_THROW((void)cuda::pointer(pool(cpu).allocate(8, foreign)), invalid_argument);
  EXPECT_THROW(cuda::capture_scope{foreign}, invalid_argument);
  EXPECT_EQ(cuda::pointer(buffer()), nullptr);
}

TEST_F(cuda_backend, the_ledger_and_a_prediction_count_what_was_taken_outside_weir) {
  const auto scope = current();
  const shrunk_to small(gpu(), 100 * mib);
  const stream work = gpu().make_stream();
  pool memory(gpu());
  const std::array plans{planned_buffer{60 * mib}};
  EXPECT_THAT(memory.predict(plans), ElementsAre(place::device));
  CUdeviceptr outside = 0;
  MUST(cuMemAlloc, &outside, 64 * mib);
  EXPECT_THAT([&] { (void)memory.allocate(60 * mib, work); },
              ThrowsMessage<out_of_memory>(HasSubstr("outside weir")));
  EXPECT_THAT(memory.predict(plans), ElementsAre(place::host));
  MUST(cuMemFree, outside);
  EXPECT_EQ(memory.allocate_spillable(60 * mib, work).where(), place::device);
}

TEST_F(cuda_backend, a_prediction_holds_though_the_driver_rounds_each_segment) {
  const shrunk_to small(gpu(), 100 * mib);
  const stream work = gpu().make_stream();
  for (const std::size_t bytes : {mib / 3, mib + 256, 3 * mib, 6 * mib + 5}) {
    pool memory(gpu(), {.driver_allocated = true});
    const std::vector plans(150 * mib / bytes, planned_buffer{bytes});
    const std::vector<place> predicted = memory.predict(plans);
    std::vector<spillable_buffer> buffers = memory.allocate_all(plans, work);
    std::vector<place> found;
    for (const spillable_buffer& each : buffers) found.push_back(each.where());
    EXPECT_EQ(found, predicted) << bytes;
    EXPECT_GE(std::ranges::count(found, place::device), 96 * mib / (bytes + 2 * mib));
    buffers.clear();
    work.synchronize();
    memory.trim();
  }
}

TEST_F(cuda_stand_in, listing_makes_no_context_and_a_device_without_pages_uses_segments) {
  EXPECT_THAT(list_devices().devices,
              testing::Contains(testing::Field(&device_info::name, "cuda:1")));
  EXPECT_EQ(stand_in()->contexts(), 1U);
  const device second = open("cuda:1");
  const std::size_t pages = stand_in()->calls("cuMemCreate");
  EXPECT_EQ(pool(second).allocate(8 * mib, second.make_stream()).size(), 8 * mib);
  EXPECT_EQ(stand_in()->calls("cuMemCreate"), pages);
  EXPECT_THAT([&] { pool(second, {.kind = memory::managed}); },
              ThrowsMessage<invalid_argument>(HasSubstr("cuda:1 has no managed memory")));
}

TEST_F(cuda_stand_in, no_more_managed_memory_is_asked_for_than_is_free) {
  const stream work = gpu().make_stream();
  pool managed(gpu(), {.kind = memory::managed});
  const std::size_t free = gpu().usage().available_bytes;
  EXPECT_FALSE(managed.try_allocate(free + 1, work));
  EXPECT_TRUE(managed.try_allocate(free, work));
}

TEST_F(cuda_stand_in, a_pool_stays_usable_while_the_driver_blocks_in_a_free) {
  const device second = open("cuda:1");
  const stream work = second.make_stream();
  pool memory(second, {.budget = 34 * mib});
  const buffer small = memory.allocate(kib, work);
  memory.allocate(32 * mib, work).reset();
  gate held(second, second.make_stream());
  const std::size_t frees = stand_in()->calls("cuMemFree");
  const std::jthread trimmer([&] { memory.trim(); });
  while (stand_in()->calls("cuMemFree") == frees) std::this_thread::yield();
  EXPECT_TRUE(memory.try_allocate(kib, work));
  // This one needs the memory that is on its way back, so it waits and does not fail.
  const std::jthread asker([&] { EXPECT_TRUE(memory.try_allocate(32 * mib, work)); });
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  held.open();
}

TEST_F(cuda_stand_in, pinned_memory_comes_from_a_driver_that_refuses_to_register_it) {
  const stream work = gpu().make_stream();
  for (const int code :
       {CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_NOT_PERMITTED, CUDA_ERROR_NOT_SUPPORTED}) {
    const std::size_t before = stand_in()->calls("cuMemHostAlloc");
    stand_in()->fail("cuMemHostRegister", 0, code);
    const buffer data = pool(gpu(), {.kind = memory::pinned}).allocate(mib, work, 64 * kib);
    EXPECT_EQ(stand_in()->calls("cuMemHostAlloc"), before + 1);
    work.fill(data, 3);
    EXPECT_TRUE(holds_only(work, data, 3));
  }
}

TEST_F(cuda_stand_in, a_page_that_will_not_unmap_is_used_again) {
  const stream work = gpu().make_stream();
  pool memory(gpu());
  memory.allocate(6 * mib, work).reset();
  stand_in()->fail("cuMemUnmap", 1, CUDA_ERROR_UNKNOWN);
  memory.trim();
  const buffer data = memory.allocate(6 * mib, work);
  work.fill(data, 1);
  EXPECT_TRUE(holds_only(work, data, 1));
}

TEST_F(cuda_stand_in, the_failure_of_any_one_call_loses_no_byte_and_leaks_nothing) {
  for (const int code : {CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_UNKNOWN}) {
    std::size_t call = 0;
    for (bool reached = true; reached; ++call) {
      SCOPED_TRACE(testing::Message() << "code " << code << ", call " << call);
      const stream home = gpu().make_stream();
      const stream mover = gpu().make_stream();
      pool memory(gpu(), {.budget = 6 * mib});
      const spillable_buffer kept = memory.allocate_spillable(2 * mib + 1, home);
      home.fill(kept, 7);
      std::vector<std::uint64_t> moved;
      stand_in()->fail("", call, code);
      try {
        mover.fill(memory.allocate_making_room(6 * mib, mover, moved), 0xEE);
        memory.trim();
        memory.bring_back(mover, moved);
      } catch (const error&) {
        // What matters is what is left.
      }
      reached = !stand_in()->cancel_failure();
      ASSERT_TRUE(holds_only(home, kept, 7));
      EXPECT_EQ(kept.generation(), moved.size());
      check_invariants(memory);
    }
    EXPECT_GT(call, 25U);
  }
}

}  // namespace
}  // namespace weir::test
