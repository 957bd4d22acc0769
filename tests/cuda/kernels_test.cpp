// Loading and launching kernels, and their stacks.

#include <cstdlib>
#include <numeric>

#include "cuda/fixture.hpp"

namespace weir::test {
namespace {

unsigned checksum(const cuda::program& kernels, const stream& work, pool& results, span data) {
  std::vector<unsigned> sums(128);
  const buffer on_device = results.allocate<unsigned>(sums.size(), work);
  cuda::launch(work, kernels.kernel("add_up"), {.grid = {2}, .block = {64}}, data,
               static_cast<unsigned>(data.size()), on_device);
  work.download(std::span(sums), on_device);
  work.synchronize();
  return std::accumulate(sums.begin(), sums.end(), 0U);
}

TEST_F(cuda_backend, a_kernel_reads_device_spilled_mapped_and_managed_memory) {
  const cuda::program kernels(gpu(), test_kernels);
  const stream work = gpu().make_stream();
  pool results(gpu());
  pool memory(gpu(), {.budget = 2 * mib});
  for (const spillable_buffer& each :
       memory.allocate_all(std::vector<planned_buffer>(2, {2 * mib}), work)) {
    const std::vector<std::uint8_t> threes(2 * mib, 3);
    work.upload(each, std::span(threes));
    EXPECT_EQ(checksum(kernels, work, results, each), 6 * mib);
  }
  EXPECT_EQ(memory.stats().peak_spilled_bytes, 2 * mib);
  for (const auto kind : {memory::mapped, memory::managed}) {
    const buffer shared = pool(gpu(), {.kind = kind}).allocate(1000, work);
    std::fill_n(static_cast<std::uint8_t*>(span(shared).host_pointer()), 1000, 2);
    EXPECT_EQ(checksum(kernels, work, results, span(shared).subspan(100, 500)), 1000U);
  }
}

TEST_F(cuda_backend, a_bad_image_name_shape_or_argument_is_an_error_that_says_so) {
  EXPECT_THAT([&] { cuda::program(gpu(), ".version 8.0\nnonsense"); },
              ThrowsMessage<error>(HasSubstr("ptxas")));
  const cuda::program kernels(gpu(), test_kernels);
  EXPECT_THAT([&] { (void)kernels.kernel("missing"); },
              ThrowsMessage<invalid_argument>(HasSubstr("no kernel called \"missing\"")));
  const stream work = gpu().make_stream();
  const buffer result = pool(gpu()).allocate(4, work);
  EXPECT_THAT([&] { cuda::launch(work, kernels.kernel("shallow"), {.block = {5000}}, 1U, result); },
              ThrowsMessage<error>(HasSubstr("cuLaunchKernel")));
  const device cpu = open("cpu");
  EXPECT_THROW(cuda::launch(work, kernels.kernel("shallow"), {}, 1U,
                            pool(cpu).allocate(4, cpu.make_stream())),
               invalid_argument);
}

TEST_F(cuda_backend, a_program_may_go_while_its_kernel_is_queued) {
  const stream work = gpu().make_stream();
  const buffer result = pool(gpu()).allocate(4, work);
  cuda::launch(work, cuda::program(gpu(), test_kernels).kernel("shallow"), {}, 5U, result);
  EXPECT_THAT(contents(work, result), testing::ElementsAre(15, 0, 0, 0));
}

TEST_F(cuda_backend, a_stack_is_predicted_within_2_mib_and_its_first_launch_then_takes_nothing) {
  const cuda::program kernels(gpu(), test_kernels);
  const stream work = gpu().make_stream();
  const buffer result = pool(gpu()).allocate(4, work);
  for (const char* name : {"shallow", "deep"}) {
    const stack_reservation made = cuda::reserve_stacks(gpu(), {kernels.kernel(name)});
    EXPECT_FALSE(made.estimated);
    EXPECT_GT(made.added_bytes, 0U);
    EXPECT_NEAR(made.added_bytes, made.predicted_bytes, 2 * mib);
    const memory_usage before = gpu().usage();
    EXPECT_EQ(before.kernel_stack_bytes, made.total_bytes);
    cuda::launch(work, kernels.kernel(name), {}, 1U, result);
    work.synchronize();
    EXPECT_NEAR(gpu().usage().available_bytes, before.available_bytes, 2 * mib);
  }
  EXPECT_EQ(cuda::reserve_stacks(gpu(), {kernels.kernel("shallow")}, [] { FAIL(); }).added_bytes,
            0U);
}

TEST_F(cuda_backend, a_warm_up_reserves_for_kernels_that_have_no_handle) {
  const cuda::program kernels(gpu(), test_kernels);
  const stream work = gpu().make_stream();
  pool memory(gpu());
  const stack_reservation made = cuda::reserve_stacks(gpu(), {}, [&] {
    cuda::launch(work, kernels.kernel("deep"), {}, 1U, memory.allocate(4, work));
  });
  EXPECT_GE(made.frame_bytes, 8 * kib);
  EXPECT_GT(made.added_bytes, 7 * made.total_bytes / 10);
  EXPECT_EQ(cuda::reserve_stacks(gpu(), {kernels.kernel("deep")}).added_bytes, 0U);
}

TEST_F(cuda_stand_in, on_a_full_device_a_launch_works_only_if_its_stack_was_reserved) {
  const cuda::program kernels(gpu(), test_kernels);
  const stream work = gpu().make_stream();
  pool memory(gpu());
  auto all = allocate_until_refused(memory, work);
  const auto launch = [&] { cuda::launch(work, kernels.kernel("deep"), {}, 1U, all[0]); };
  EXPECT_THAT(launch, ThrowsMessage<error>(HasSubstr("CUDA_ERROR_OUT_OF_MEMORY")));
  EXPECT_THROW(cuda::reserve_stacks(gpu(), {kernels.kernel("deep")}), out_of_memory);

  all.clear();
  EXPECT_EQ(cuda::reserve_stacks(gpu(), {kernels.kernel("deep")}).total_bytes, 256 * mib);
  all = allocate_until_refused(memory, work);
  launch();
  EXPECT_EQ(memory.stats().live_bytes, 760 * mib);  // the context itself has 8
  EXPECT_EQ(gpu().usage().kernel_stack_bytes, 256 * mib);
}

/// Exits with 0 if each call after a fault says so, and nothing hangs or crashes.
[[noreturn]] void fault_and_go_on(const device& gpu) {
  int told = 0;
  const auto attempt = [&](auto call) {
    try {
      call();
    } catch (const error& failure) {
      if (std::string_view(failure.what()).find("ILLEGAL_ADDRESS") != std::string::npos) ++told;
    }
  };
  {
    const cuda::program kernels(gpu, test_kernels);
    const stream work = gpu.make_stream();
    pool memory(gpu);
    const buffer data = memory.allocate(mib, work);
    cuda::launch(work, kernels.kernel("shallow"), {}, 1U, static_cast<unsigned*>(nullptr));
    attempt([&] { work.synchronize(); });
    attempt([&] { work.fill(data, 1); });
    attempt([&] { (void)memory.allocate(64 * mib, work); });
  }
  std::_Exit(3 - told);
}

TEST_F(cuda_backend, a_kernels_fault_comes_out_of_every_later_call) {
  EXPECT_EXIT(fault_and_go_on(gpu()), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace weir::test
