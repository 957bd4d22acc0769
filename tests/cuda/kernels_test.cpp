// Loading and launching kernels, and their stacks.

#include <algorithm>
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

void number(const cuda::program& kernels, const stream& work, span words, unsigned first) {
  cuda::launch(work, kernels.kernel("number_words"), {.grid = {256}, .block = {256}}, words,
               static_cast<unsigned>(words.size() / sizeof(unsigned)), first);
}

/// Counts those that `number` would not have written.
std::size_t wrong_words(const stream& work, span words, unsigned first) {
  std::vector<unsigned> found(words.size() / sizeof(unsigned));
  work.download(std::span(found), words);
  work.synchronize();
  return std::count_if(found.begin(), found.end(), [&](unsigned each) { return each != first++; });
}

// Kernels reach the same pages at two addresses, one after the other, and only the stream orders
// them. Each word differs, so a page in the wrong place or a stale line of a cache shows.
TEST_F(cuda_backend, kernels_write_and_read_a_stitched_block_between_other_uses_of_its_pages) {
  constexpr unsigned apart = 1U << 24;
  const cuda::program kernels(gpu(), test_kernels);
  const stream work = gpu().make_stream();
  pool results(gpu());
  pool memory(gpu());
  std::vector<buffer> blocks(8);
  for (unsigned i = 0; i < 8; ++i)
    number(kernels, work, blocks[i] = memory.allocate(8 * mib, work), i * apart);

  // The second round finds the first one's view again.
  for (unsigned round = 1; round <= 2; ++round) {
    for (const unsigned i : {0, 2, 4, 6}) blocks[i].reset();
    buffer stitched = memory.allocate(32 * mib, work);
    ASSERT_EQ(memory.stats().stitched_blocks, round);
    number(kernels, work, stitched, (8 + round) * apart);
    const unsigned sum = checksum(kernels, work, results, stitched);
    const std::vector<std::uint8_t> bytes = contents(work, stitched);
    EXPECT_EQ(sum, std::accumulate(bytes.begin(), bytes.end(), 0U));
    EXPECT_EQ(wrong_words(work, stitched, (8 + round) * apart), 0U);

    number(kernels, work, stitched, 16 * apart);
    stitched.reset();
    for (const unsigned i : {0, 2, 4, 6})
      number(kernels, work, blocks[i] = memory.allocate(8 * mib, work), i * apart);
    for (unsigned i = 0; i < 8; ++i) EXPECT_EQ(wrong_words(work, blocks[i], i * apart), 0U) << i;
  }
  EXPECT_EQ(memory.stats().peak_held_bytes, 64 * mib);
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

TEST_F(cuda_backend, tests_share_a_context_unless_the_stand_in_is_to_look_for_leaks) {
  const auto id_of_a_test = [] {
    const device opened = open("cuda");
    share_context(opened);
    unsigned long long id = 0;
    MUST(cuCtxGetId, cuda::context(opened), &id);
    return id;
  };
  close_the_gpu();
  const unsigned long long first = id_of_a_test();
  expect_no_other_context();
  EXPECT_EQ(id_of_a_test() == first, contexts_are_shared());
  expect_no_other_context();
  use_a_new_context();
  EXPECT_NE(id_of_a_test(), first);
}

TEST_F(cuda_backend, a_stack_is_predicted_within_2_mib_and_its_first_launch_then_takes_nothing) {
  use_a_new_context();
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
  use_a_new_context();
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
