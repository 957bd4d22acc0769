#include <algorithm>

#include "support/fixtures.hpp"

namespace weir::test {
namespace {

struct scratch : on_sim {};

constexpr std::array all_kinds{memory::device, memory::pinned, memory::mapped, memory::managed,
                               memory::host};

TEST_F(scratch, making_one_and_asking_for_nothing_starts_nothing) {
  const std::size_t calls = driver().all_calls();
  {
    scratchpad pad(work);
    for (const auto kind : all_kinds) {
      EXPECT_TRUE(pad.allocate<double>(kind, 0).empty());
      EXPECT_TRUE(scratchpad().allocate(kind, 0, 4096).empty());
    }
    EXPECT_TRUE(pad.upload(std::vector<int>())[0].empty());
    pad.rewind(pad.mark());
  }
  EXPECT_EQ(driver().all_calls(), calls);
  EXPECT_THAT(detail::access::state(gpu).current_default_pools().by_kind, Each(nullptr));
}

TEST_F(scratch, each_kind_starts_on_its_own_and_from_the_pool_that_is_given) {
  pool own_pinned(gpu, {.kind = memory::pinned});
  {
    scratchpad pad(work, {memory, own_pinned});
    (void)pad.allocate(memory::device, 1);
    EXPECT_EQ(own_pinned.stats().live_bytes, 0U);
    (void)pad.allocate(memory::pinned, 1);
    (void)pad.allocate(memory::managed, 1);
    EXPECT_GT(std::min(memory.stats().live_bytes, own_pinned.stats().live_bytes), 0U);
    EXPECT_GT(default_pool(gpu, memory::managed).stats().live_bytes, 0U);
    EXPECT_EQ(default_pool(gpu).stats().peak_held_bytes, 0U);
  }
  EXPECT_EQ(memory.stats().live_bytes + own_pinned.stats().live_bytes, 0U);
  EXPECT_THROW((void)scratchpad(open("sim").make_stream(), memory).allocate(memory::device, 1),
               invalid_argument);
}

TEST_F(scratch, requests_of_every_kind_are_aligned_and_disjoint) {
  scratchpad pad(work);
  std::vector<span> given;
  for (std::size_t i = 0; i < 1500; ++i) {
    const std::size_t alignment = std::size_t{1} << i % 13;
    const span next =
        pad.allocate(all_kinds.at(i % 5), 1 + i * 7919 % (i % 9 == 0 ? 40'000 : 90), alignment);
    const detail::location at = detail::access::locate(next);
    ASSERT_EQ((at.base->address() + at.offset) % alignment, 0U);
    for (const span earlier : given) ASSERT_FALSE(overlap(next, earlier));
    given.push_back(next);
  }
  EXPECT_EQ(pad.allocate<double>(memory::host, 3).as<double>().size(), 3U);
  EXPECT_EQ(offset_of(pad.allocate<char>(memory::device, 1)) % 256, 0U);
}

TEST_F(scratch, a_large_request_takes_its_own_size_and_leaves_the_chunk_to_small_ones) {
  scratchpad pad(work, memory);
  const span before = pad.allocate(memory::device, 256);
  const std::size_t chunk = memory.stats().live_bytes;
  (void)pad.allocate(memory::device, 33 * mib + 1);
  EXPECT_EQ(memory.stats().live_bytes, chunk + 33 * mib + 1);
  EXPECT_EQ(offset_of(pad.allocate(memory::device, 1)), offset_of(before) + 256);
}

TEST_F(scratch, a_request_that_is_wrong_or_too_large_leaves_it_usable) {
  pool tight(gpu, {.budget = kib});
  scratchpad pad(work, tight);
  EXPECT_EQ(pad.allocate(memory::device, 500).size(), 500U);
  EXPECT_THROW((void)pad.allocate(memory::device, 513), out_of_memory);
  EXPECT_THROW((void)pad.allocate(memory::device, SIZE_MAX - 7, 8), out_of_memory);
  EXPECT_THROW((void)pad.allocate<double>(memory::device, (std::size_t{1} << 61) + 1),
               out_of_memory);
  for (const std::size_t alignment : {0, 3, 257}) {
    EXPECT_THROW((void)pad.allocate(memory::device, 1, alignment), invalid_argument);
  }
  EXPECT_THROW((void)pad.allocate(static_cast<weir::memory>(9), 1), invalid_argument);
  EXPECT_THROW(pool(gpu, {.kind = static_cast<weir::memory>(9)}), invalid_argument);
  EXPECT_EQ(pad.allocate(memory::device, 512).size(), 512U);
}

TEST_F(scratch, without_a_stream_there_is_host_memory_and_no_other) {
  scratchpad pad;
  const scratchpad::position start = pad.mark();
  pad.allocate<int>(memory::host, 100).as<int>()[99] = 1;
  const scratchpad::position later = pad.mark();
  void* const first = pad.allocate(memory::host, 8).host_pointer();
  pad.rewind(later);
  EXPECT_EQ(pad.allocate(memory::host, 8).host_pointer(), first);
  pad.rewind(start);
  EXPECT_THAT([&] { (void)pad.allocate(memory::device, 1); },
              ThrowsMessage<invalid_argument>(HasSubstr("device memory needs a stream")));
  EXPECT_THROW((void)pad.upload(std::array{1}), invalid_argument);
}

TEST_F(scratch, a_loop_that_rewinds_stays_flat_and_keeps_what_came_before) {
  scratchpad pad(work, memory);
  const span kept = pad.allocate(memory::device, 100);
  work.fill(kept, 1);
  const scratchpad::position start = pad.mark();
  const std::size_t live = memory.stats().live_bytes;
  for (std::size_t i = 0; i < 3000; ++i) {
    for (const std::size_t bytes : {10 + i, mib, 10 * kib})
      work.fill(pad.allocate(memory::device, bytes), 2);
    (void)pad.upload(std::array<char, 10'000>{});
    pad.rewind(start);
    ASSERT_EQ(memory.stats().live_bytes, live);
  }
  EXPECT_EQ(offset_of(pad.allocate(memory::device, 1)), offset_of(kept) + 256);
  EXPECT_TRUE(holds_only(work, kept, 1));
  EXPECT_LE(memory.stats().peak_held_bytes, 2 * mib);
  EXPECT_LE(default_pool(gpu, memory::pinned).stats().peak_held_bytes, 6 * mib);
}

TEST_F(scratch, a_mark_that_an_earlier_one_has_passed_does_no_harm) {
  scratchpad pad(work, memory);
  const scratchpad::position outer = pad.mark();
  (void)pad.allocate(memory::device, 1);
  const scratchpad::position inner = pad.mark();
  pad.rewind(outer);
  const buffer someone_elses = memory.allocate(4 * kib, work);
  pad.rewind(inner);
  EXPECT_FALSE(overlap(pad.allocate(memory::device, 1), someone_elses));
  EXPECT_THROW(scratchpad(work).rewind(outer), invalid_argument);
}

TEST_F(scratch, packing_is_one_copy_and_a_whole_scratchpad_needs_one_fence_at_most) {
  const auto fences_for = [&](const stream& on, std::initializer_list<weir::memory> kinds) {
    std::optional<scratchpad> pad(on);
    for (int i = 0; i < 10; ++i) {
      for (const auto kind : kinds) (void)pad->allocate(kind, 20 * kib);
    }
    const std::size_t before = driver().calls(detail::sim_call::fence);
    pad.reset();
    return driver().calls(detail::sim_call::fence) - before;
  };
  EXPECT_EQ(fences_for(work, {memory::device}), 0U);
  EXPECT_EQ(fences_for(work, {memory::device, memory::pinned, memory::host}), 1U);
  EXPECT_EQ(fences_for(gpu.make_stream({.eager_fences = true}), {memory::device}), 1U);

  scratchpad pad(work);
  const auto parts = pad.upload(std::array<char, 3>{}, std::array<double, 2>{}, std::array{1});
  EXPECT_EQ(driver().calls(detail::sim_call::enqueue), 1U);
  EXPECT_EQ(offset_of(pad.allocate(memory::device, 1, 1)), offset_of(parts[0]) + 28);
}

TEST_F(scratch, the_default_pool_can_be_replaced_while_it_is_in_use) {
  scratchpad pad(work);
  const span old = pad.allocate(memory::device, mib);
  pool smaller(gpu, {.budget = 2 * mib});
  const pool& replaced = set_default_pool(gpu, std::move(smaller));
  EXPECT_EQ(&default_pool(gpu), &replaced);
  work.fill(old, 1);
  EXPECT_THROW((void)pad.allocate(memory::device, 3 * mib), out_of_memory);
  EXPECT_TRUE(holds_only(work, old, 1));
  EXPECT_THROW(set_default_pool(gpu, pool(open("sim"))), invalid_argument);
}

TEST(default_pools, last_as_long_as_the_program_holds_the_device_or_a_stream) {
  std::optional work = open("sim").make_stream();
  const std::weak_ptr state = detail::access::state(*work).device().weak_from_this();
  (void)scratchpad(*work).allocate(memory::device, mib);
  EXPECT_EQ(state.lock()->account().usage().pool_bytes, 2 * mib);
  work.reset();
  EXPECT_TRUE(state.expired());
}

}  // namespace
}  // namespace weir::test
