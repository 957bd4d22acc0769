// Scratchpads, the kernel manager and frame arenas, with streams that are held back.

#include <algorithm>
#include <thread>

#include "conformance/suite.hpp"

namespace weir::test {
namespace {

using testing::ElementsAre;

TEST_P(conformance, staging_memory_is_not_reused_while_its_copy_is_queued) {
  const stream a = gpu().make_stream();
  const stream b = gpu().make_stream();
  const buffer target = default_pool(gpu()).allocate(4 * kib, a);
  const auto staged = [](scratchpad& scratch, std::uint8_t value) {
    const std::span bytes = scratch.allocate(memory::pinned, 4 * kib).as<std::uint8_t>();
    std::fill(bytes.begin(), bytes.end(), value);
    return bytes;
  };
  gate held(gpu(), a);
  {
    scratchpad scratch(a);
    a.upload(target, staged(scratch, 1));
  }
  for (const stream& on : {a, b, a}) {
    scratchpad scratch(on);
    const scratchpad::position start = scratch.mark();
    staged(scratch, 2);
    scratch.rewind(start);
    staged(scratch, 2);
  }
  held.open();
  EXPECT_TRUE(holds_only(a, target, 1));
}

TEST_P(conformance, a_queued_write_to_freed_scratch_does_not_land_on_the_hosts_new_data) {
  const stream work = gpu().make_stream();
  gate held(gpu(), work);
  {
    scratchpad scratch(work);
    const span on_device = scratch.allocate(memory::device, 4 * kib);
    work.fill(on_device, 9);
    work.download(scratch.allocate(memory::pinned, 4 * kib).as<char>(), on_device);
  }
  scratchpad scratch(work);
  const std::span fresh = scratch.allocate(memory::pinned, 4 * kib).as<std::uint8_t>();
  std::fill(fresh.begin(), fresh.end(), 2);
  held.open();
  work.synchronize();
  EXPECT_EQ(std::count(fresh.begin(), fresh.end(), 2), 4096);
}

/// Fills scratch with a value, and sends its last bytes to the host.
struct filling_kernel {
  static void run(const kernel_context& context, std::size_t bytes, std::uint8_t value,
                  std::span<std::uint8_t> result) {
    const span temporary = context.scratch().allocate(memory::device, bytes);
    const span tail = temporary.subspan(bytes - result.size(), result.size());
    context.stream().fill(tail, value);
    context.stream().download(result, tail);
  }
};

TEST_P(conformance, scratch_grows_safely_behind_a_held_stream_and_is_given_back) {
  const stream work = gpu().make_stream();
  const stream other = gpu().make_stream();
  const kernel_context context(work);
  kernel_manager kernels(2);
  const buffer pinned = default_pool(gpu(), memory::pinned).allocate(128 * kib, work);
  const std::span results = span(pinned).as<std::uint8_t>();
  pool& memory = default_pool(gpu());
  {
    gate held(gpu(), work);
    kernels.run<filling_kernel>(0, context, 64 * kib, 1, results.first(64 * kib));
    kernels.run<filling_kernel>(1, context, 8 * mib, 2, results.last(64 * kib));
    const buffer beside = memory.allocate(64 * kib, other);
    other.fill(beside, 3);
    let_run(other);
    held.open();
    work.synchronize();
    EXPECT_EQ(std::count(results.begin(), results.begin() + 64 * kib, 1), 65536);
    EXPECT_EQ(std::count(results.begin() + 64 * kib, results.end(), 2), 65536);
    EXPECT_TRUE(holds_only(other, beside, 3));
  }
  const pool_stats before = memory.stats();
  for (std::size_t i = 0; i < repeats(10'000); ++i) {
    kernels.run<filling_kernel>(1, context, 8 * mib, 2, results.first(1));
    work.synchronize();
  }
  EXPECT_EQ(memory.stats().live_bytes, 0U);
  EXPECT_EQ(memory.stats().peak_held_bytes, before.peak_held_bytes);
}

TEST_P(conformance, arrays_are_packed_into_one_upload_and_may_go_at_once) {
  const stream work = gpu().make_stream();
  scratchpad scratch(work);
  gate held(gpu(), work);
  const auto [chars, doubles, none, ints] = scratch.upload(
      std::string("abc"), std::vector{1.5, 2.5}, std::vector<double>(), std::array{7});
  held.open();
  EXPECT_EQ(offset_of(doubles) - offset_of(chars), 8U);
  EXPECT_EQ(offset_of(ints) - offset_of(chars), 24U);
  EXPECT_TRUE(none.empty());
  EXPECT_THAT(contents(work, chars), ElementsAre('a', 'b', 'c'));
  EXPECT_THAT(contents(work, ints), ElementsAre(7, 0, 0, 0));
  std::array<double, 2> found{};
  work.download(std::span(found), doubles);
  work.synchronize();
  EXPECT_THAT(found, ElementsAre(1.5, 2.5));
}

TEST_P(conformance, host_scratch_is_the_hosts_side_of_a_copy) {
  const stream work = gpu().make_stream();
  scratchpad scratch(work);
  const span on_device = scratch.allocate<int>(memory::device, 2);
  const span on_host = scratch.allocate<int>(memory::host, 2);
  on_host.as<int>()[0] = on_host.as<int>()[1] = 0x05050505;
  work.upload(on_device, on_host.as<int>());
  EXPECT_TRUE(holds_only(work, on_device, 5));
  if (GetParam() == "cpu" || GetParam().starts_with("sim")) return;
  EXPECT_THAT([&] { work.fill(on_host, 0); },
              ThrowsMessage<invalid_argument>(HasSubstr("cannot work on host memory")));
  EXPECT_THROW((void)on_device.as<int>(), invalid_argument);
}

TEST_P(conformance, instances_run_from_different_threads_at_once) {
  kernel_manager kernels(4);
  const auto work = [&](std::uint8_t index) {
    const kernel_context context(gpu().make_stream());
    for (std::size_t i = 1; i <= 200; ++i) {
      std::array<std::uint8_t, 8> result{};
      kernels.run<filling_kernel>(index, context, i * 997, index + 1, std::span(result));
      context.stream().synchronize();
      ASSERT_THAT(result, Each(index + 1));
    }
  };
  std::vector<std::jthread> threads;
  for (std::uint8_t index = 0; index < 4; ++index) threads.emplace_back(work, index);
}

TEST_P(conformance, a_frame_starts_while_the_last_still_runs_on_another_stream) {
  const stream a = gpu().make_stream();
  const stream b = gpu().make_stream();
  pool memory(gpu());
  frame_arena arena(memory, mib, a);
  arena.used_on(b);
  const span table = arena.permanent("table", kib);
  a.fill(table, 7);
  gate held(gpu(), b);
  b.fill(arena.allocate("old", 512 * kib), 0xBB);
  arena.reset();
  const span fresh = arena.allocate("new", 256 * kib);
  a.fill(fresh, 0xAA);
  let_run(a);
  held.open();
  b.synchronize();
  EXPECT_TRUE(holds_only(a, fresh, 0xAA));
  EXPECT_TRUE(holds_only(a, table, 7));
}

TEST_P(conformance, the_members_of_a_reuse_group_share_bytes) {
  const stream work = gpu().make_stream();
  pool memory(gpu());
  frame_arena arena(memory, mib, work);
  span large;
  span small;
  arena.reuse_group([&] { large = arena.allocate("large", 2 * kib); },
                    [&] { small = arena.allocate("small", kib); });
  work.fill(large, 1);
  work.fill(small, 2);
  work.fill(arena.allocate("after", kib), 3);
  EXPECT_TRUE(holds_only(work, large.subspan(0, kib), 2));
  EXPECT_TRUE(holds_only(work, large.subspan(kib, kib), 1));
}

}  // namespace
}  // namespace weir::test
