#include <numeric>
#include <thread>

#include "conformance/suite.hpp"

namespace weir::test {
namespace {

TEST_P(conformance, the_device_is_listed) {
  EXPECT_THAT(list_devices().devices,
              testing::Contains(testing::Field(&device_info::name, gpu().info().name)));
  EXPECT_GT(gpu().info().memory_bytes, 0U);
  EXPECT_FALSE(gpu().info().description.empty());
}

TEST_P(conformance, copies_take_the_length_of_the_host_span) {
  const stream work = gpu().make_stream();
  pool memory(gpu());
  const buffer data = memory.allocate<std::int32_t>(1000, work);
  std::vector<std::int32_t> sent(600);
  std::iota(sent.begin(), sent.end(), 1);
  work.fill(data, 0xFF);
  work.upload(data, std::span(std::as_const(sent)));
  std::vector<std::int32_t> received(601);
  work.download(std::span(received), data);
  work.synchronize();
  sent.push_back(-1);
  EXPECT_EQ(received, sent);
}

TEST_P(conformance, a_part_of_a_span_touches_only_its_bytes) {
  const stream work = gpu().make_stream();
  pool memory(gpu());
  const buffer neighbour = memory.allocate(100, work);
  const buffer data = memory.allocate(9, work);
  const std::array<std::uint8_t, 2> sent{7, 8};
  work.fill(data, 1);
  work.fill(span(data).subspan(1, 3), 2);
  work.upload(span(data).subspan(3, 6).subspan(2, 4), std::span(sent));
  EXPECT_THAT(contents(work, data), testing::ElementsAre(1, 2, 2, 2, 1, 7, 8, 1, 1));
  EXPECT_THAT(contents(work, span(data).subspan(6, 2)), testing::ElementsAre(8, 1));
}

TEST_P(conformance, a_copy_that_does_not_fit_is_refused_with_both_sizes) {
  const stream work = gpu().make_stream();
  pool memory(gpu());
  const buffer data = memory.allocate(10, work);
  std::array<char, 11> host{};
  const auto refused =
      ThrowsMessage<invalid_argument>(HasSubstr("11 bytes at offset 0 do not fit in a span of 10"));
  EXPECT_THAT([&] { work.upload(data, std::span(host)); }, refused);
  EXPECT_THAT([&] { work.download(std::span(host), data); }, refused);
  EXPECT_THROW((void)span(data).subspan(1, SIZE_MAX), invalid_argument);
}

TEST_P(conformance, a_copy_between_spans_is_in_stream_order) {
  const stream work = gpu().make_stream();
  pool memory(gpu());
  const buffer from = memory.allocate(1001, work);
  const buffer to = memory.allocate(3000, work);
  work.fill(from, 1);
  work.fill(to, 2);
  work.copy(span(to).subspan(3, 2000), from);
  work.fill(from, 3);
  work.copy(span(to).subspan(1004, 5), span(to).subspan(3, 5));
  work.copy(to, {});
  EXPECT_TRUE(holds_only(work, span(to).subspan(0, 3), 2));
  EXPECT_TRUE(holds_only(work, span(to).subspan(3, 1006), 1));
  EXPECT_TRUE(holds_only(work, span(to).subspan(1009, 1991), 2));
  EXPECT_THROW(work.copy(from, to), invalid_argument);
  EXPECT_THAT([&] { work.copy(to, span(to).subspan(1, 2)); },
              ThrowsMessage<invalid_argument>(HasSubstr("overlap")));
  EXPECT_THROW(sim::make_device().make_stream().copy(to, from), invalid_argument);
}

TEST_P(conformance, an_event_crosses_to_a_native_one_and_back) {
  const std::string_view name = GetParam().substr(0, GetParam().find(':'));
  if (name.starts_with("sim")) GTEST_SKIP() << "sim has no events but weir's";
  const stream first = gpu().make_stream();
  const stream second = gpu().make_stream();
  const buffer data = pool(gpu()).allocate(100, first);
  gate held(gpu(), first);
  first.fill(data, 1);
  const event crossed = through_a_native_event(gpu(), first.record());
  second.wait(crossed);
  second.fill(data, 2);
  let_run(second);
  EXPECT_FALSE(crossed.done());
  held.open();
  second.synchronize();
  EXPECT_TRUE(crossed.done());
  EXPECT_TRUE(holds_only(first, data, 2));
  through_a_native_event(gpu(), {}).synchronize();
}

TEST_P(conformance, what_belongs_to_another_device_is_refused) {
  const stream work = gpu().make_stream();
  pool memory(gpu());
  buffer data = memory.allocate(10, work);
  const stream foreign = open("sim").make_stream();
  EXPECT_THROW(foreign.fill(data, 0), invalid_argument);
  EXPECT_THROW(work.wait(foreign.record()), invalid_argument);
  EXPECT_THROW((void)memory.allocate(10, foreign), invalid_argument);
  EXPECT_THROW(data.used_on(foreign), invalid_argument);
  data.reset(foreign);
  EXPECT_EQ(memory.stats().live_bytes, 0U);
}

TEST_P(conformance, work_runs_apart_from_the_host) {
  const stream work = gpu().make_stream();
  pool memory(gpu());
  const buffer data = memory.allocate(1, work);
  // CUDA may wait for the stream before it copies to memory that is not pinned.
  const buffer pinned = pool(gpu(), {.kind = memory::pinned}).allocate(1, work);
  const std::span host(static_cast<std::uint8_t*>(span(pinned).host_pointer()), 1);
  host[0] = 0;
  gate held(gpu(), work);
  work.fill(data, 5);
  work.download(host, data);
  const event end = work.record();
  EXPECT_FALSE(end.done());
  EXPECT_EQ(host[0], 0);
  held.open();
  end.synchronize();
  EXPECT_TRUE(end.done());
  EXPECT_EQ(host[0], 5);
}

TEST_P(conformance, a_held_stream_does_not_hold_another) {
  const stream a = gpu().make_stream();
  const stream b = gpu().make_stream();
  pool memory(gpu());
  const buffer mine = memory.allocate(kib, a);
  const buffer theirs = memory.allocate(kib, b);
  const gate held(gpu(), a);
  a.fill(mine, 1);
  b.fill(theirs, 2);
  EXPECT_THAT(contents(b, theirs), Each(2));
}

TEST_P(conformance, a_wait_orders_two_streams_after_the_first_is_gone) {
  std::optional a = gpu().make_stream();
  const stream b = gpu().make_stream();
  pool memory(gpu());
  const buffer data = memory.allocate(kib, b);
  gate held(gpu(), *a);
  a->fill(data, 1);
  const event filled = a->record();
  a.reset();
  b.wait(filled);
  b.wait(event());
  b.fill(data, 2);
  let_run(b);
  held.open();
  filled.synchronize();
  EXPECT_THAT(contents(b, data), Each(2));
}

TEST_P(conformance, commands_work_on_pinned_memory) {
  const stream work = gpu().make_stream();
  pool pinned(gpu(), {.kind = memory::pinned});
  const buffer data = pinned.allocate(kib, work);
  work.fill(data, 3);
  EXPECT_THAT(contents(work, data), Each(3));
  EXPECT_EQ(*static_cast<std::uint8_t*>(span(data).host_pointer()), 3);
}

TEST_P(conformance, the_host_and_commands_share_mapped_and_managed_memory) {
  const stream work = gpu().make_stream();
  for (const memory kind : {memory::mapped, memory::managed}) {
    std::optional<pool> shared;
    try {
      shared.emplace(gpu(), pool_options{.kind = kind});
    } catch (const invalid_argument& lacking) {
      GTEST_SKIP() << lacking.what();
    }
    const buffer data = shared->allocate(2, work);
    auto* const bytes = static_cast<std::uint8_t*>(span(data).host_pointer());
    bytes[0] = 1;
    work.fill(span(data).subspan(1, 1), 2);
    EXPECT_THAT(contents(work, data), testing::ElementsAre(1, 2));
    EXPECT_EQ(bytes[1], 2);
  }
}

}  // namespace
}  // namespace weir::test
