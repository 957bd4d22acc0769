// A program of its own, since it replaces `operator new`.

#include <weir/cuda_pointers.hpp>
#include <weir/memory_resource.hpp>

#include "support/drivers.hpp"
#include "support/fixtures.hpp"
#include "support/heap_count.hpp"

namespace weir::test {
namespace {

template <class Work>
std::size_t heap_allocations_in(Work work) {
  const std::size_t before = heap_allocations();
  work();
  return heap_allocations() - before;
}

TEST(heap, no_free_and_no_warm_allocation_touches_it) {
  const device host = open("cpu");
  const stream a = host.make_stream();
  const stream b = host.make_stream();
  const gate held(host, a);
  pool memory(host);
  std::vector<buffer> blocks(5000);
  const auto allocate_all = [&] {
    for (std::size_t i = 0; i < blocks.size(); ++i) blocks[i] = memory.allocate(1 + i, a);
  };
  const auto free_all = [&] {
    for (std::size_t i = 0; i < blocks.size(); ++i) blocks[i * 7 % blocks.size()].reset();
  };
  ASSERT_GT(heap_allocations_in(allocate_all), 0U);
  EXPECT_EQ(heap_allocations_in(free_all), 0U);
  EXPECT_EQ(heap_allocations_in(allocate_all), 0U);

  for (buffer& each : blocks) each.used_on(b);
  EXPECT_EQ(heap_allocations_in(free_all), 0U);
}

TEST(heap, nor_a_warm_pointer_pool_or_memory_resource) {
  const device host = open("cpu");
  pool memory(host);
  memory_resource resource(memory, host.make_stream());
  const auto pairs = [&] {
    for (std::size_t size = 1; size < 1000; ++size)
      resource.deallocate(resource.allocate(size), size);
  };
  pairs();
  EXPECT_EQ(heap_allocations_in(pairs), 0U);

  if (stand_in() == nullptr) GTEST_SKIP() << "the rest needs the stand-in driver";
  const device gpu = open("cuda");
  const stream work = gpu.make_stream();
  for (const bool eager : {false, true}) {
    const cuda::pointer_pool pointers(gpu, {}, {.eager_fences = eager});
    const auto rounds = [&] {
      const std::size_t drivers = stand_in()->calls("cuEventRecord");
      for (std::size_t size = 1; size < 1000; ++size)
        pointers.free(pointers.allocate(size, cuda::native(work)), cuda::native(work));
      return stand_in()->calls("cuEventRecord") - drivers;
    };
    for (int warming = 0; warming < 2; ++warming) EXPECT_EQ(rounds() != 0, eager);
    EXPECT_EQ(heap_allocations_in(rounds), 0U);
  }
}

struct asks_for {
  static void run(const kernel_context& context, std::size_t bytes) {
    for (int i = 0; i < 4; ++i) (void)context.scratch().allocate(memory::device, bytes << 4 * i);
  }
};

TEST(heap, neither_does_a_warm_managed_run_whether_it_asks_for_memory_or_not) {
  const kernel_context context(open("sim").make_stream());
  kernel_manager kernels(1);
  kernels.instance<asks_for>(0);
  EXPECT_EQ(heap_allocations_in([&] { kernels.run<asks_for>(0, context, 0); }), 0U);
  EXPECT_EQ(heap_allocations_in([&] { kernels.run<asks_for>(0, {}, 0); }), 0U);
  kernels.run<asks_for>(0, context, 100);
  EXPECT_EQ(heap_allocations_in([&] { kernels.run<asks_for>(0, context, 100); }), 0U);
}

TEST(heap, nor_a_frame_that_repeats) {
  const device gpu = open("sim");
  pool memory(gpu);
  frame_arena arena(memory, mib, gpu.make_stream());
  const auto frame = [&] {
    arena.reset();
    (void)arena.permanent("a table with a rather long name", 100);
    arena.push("a stage with a rather long name");
    const auto member = [&] { (void)arena.allocate("a block with a rather long name", 100); };
    arena.reuse_group(member, member);
  };
  frame();
  EXPECT_EQ(heap_allocations_in(frame), 0U);
}

TEST(heap, nor_a_warm_scan_of_any_size_on_an_idle_or_a_busy_stream) {
  const device host = open("cpu");
  const stream work = host.make_stream();
  pool memory(host);
  const buffer data = memory.allocate<int>(mib, work);
  const scan<int> sum(host);
  workspace kept(work, memory);
  scratchpad scratch(work, memory);
  const auto scans = [&] {
    for (std::size_t count = 1; count <= mib; count *= 2) {
      sum.inclusive(data, data, count, kept, work);
      sum.exclusive(data, data, count, scratch, work);
    }
  };
  for (int round = 0; round < 3; ++round) {
    std::optional<gate> held;
    if (round != 2) held.emplace(host, work);
    const std::size_t allocations = heap_allocations_in(scans);
    held.reset();
    work.synchronize();
    EXPECT_TRUE(round == 0 || allocations == 0) << allocations << " in round " << round;
  }
}

}  // namespace
}  // namespace weir::test
