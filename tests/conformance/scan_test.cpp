// The scans as a program calls them. tests/scan has their results at every size.

#include <cmath>
#include <numeric>
#include <thread>

#include "conformance/suite.hpp"

namespace weir::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;

/// A stream and a pool, and items on their way to the device and back.
struct scan_bench {
  explicit scan_bench(const device& gpu) : work(gpu.make_stream()), memory(gpu) {}

  template <class T>
  buffer put(const std::vector<T>& items) {
    buffer made = memory.allocate<T>(items.size(), work);
    work.upload(made, std::span(items));
    work.synchronize();
    return made;
  }

  template <class T>
  std::vector<T> get(span items) {
    std::vector<T> made(items.size() / sizeof(T));
    work.download(std::span(made), items);
    work.synchronize();
    return made;
  }

  stream work;
  pool memory;
};

std::vector<int> counting_from(int first, std::size_t count) {
  std::vector<int> items(count);
  std::iota(items.begin(), items.end(), first);
  return items;
}

TEST_P(conformance, a_small_scan_needs_no_workspace_and_may_leave_its_total_after_the_output) {
  scan_bench on(gpu());
  const scan<int> sum(gpu());
  const buffer data = on.put<int>({5, 2, 7, 1, -1});
  sum.exclusive(data, data, 4, {}, on.work, {.total = span(data).subspan(16, 4)});
  EXPECT_THAT(on.get<int>(data), ElementsAre(0, 5, 7, 14, 15));
  sum.inclusive(data, data, 4, {}, on.work);
  EXPECT_THAT(on.get<int>(data), ElementsAre(0, 5, 12, 26, 15));
  sum.inclusive({}, {}, 0, {}, on.work);
  sum.inclusive({}, {}, 0, {}, on.work, {.total = span(data).subspan(16, 4)});
  EXPECT_EQ(on.get<int>(data).back(), 0);
}

TEST_P(conformance, a_scan_adds_its_initial_value_once_and_does_not_start_a_maximum_from_zero) {
  scan_bench on(gpu());
  constexpr std::size_t count = 100'003;
  const buffer ones = on.put(std::vector<int>(count, 1));
  const buffer negative = on.put(counting_from(-200'000, count));
  const scan<int> sum(gpu());
  const buffer room = on.memory.allocate(sum.workspace_bytes(count), on.work);
  sum.exclusive(ones, ones, count, room, on.work, {.initial = 50});
  EXPECT_TRUE(on.get<int>(ones) == counting_from(50, count));

  scan<int>(gpu(), scan_op::maximum).exclusive(negative, negative, count, room, on.work);
  std::vector<int> expected = counting_from(-200'001, count);
  expected[0] = INT32_MIN;
  EXPECT_TRUE(on.get<int>(negative) == expected);

  const buffer floats = on.put<float>({3, 1, 2});
  scan<float>(gpu(), scan_op::minimum).exclusive(floats, floats, 3, {}, on.work);
  EXPECT_THAT(on.get<float>(floats), ElementsAre(INFINITY, 3, 1));
}

TEST_P(conformance, the_workspace_of_a_scan_starts_past_16384_items_and_never_shrinks) {
  const auto check = [](const auto& each) {
    std::vector<std::size_t> sizes;
    for (std::size_t count = 0; count <= 5000; ++count)
      sizes.push_back(each.workspace_bytes(count));
    for (int k = 13; k < 64; ++k) {
      for (const int step : {-1, 0, 1}) sizes.push_back(each.workspace_bytes((1ULL << k) + step));
    }
    sizes.push_back(each.workspace_bytes(SIZE_MAX));
    EXPECT_TRUE(std::is_sorted(sizes.begin(), sizes.end()));
    EXPECT_EQ(each.workspace_bytes(16'384), 0U);
    EXPECT_GT(each.workspace_bytes(16'385), 0U);
    EXPECT_LE(each.workspace_bytes(mib), 9 * kib);
  };
  check(scan<int>(gpu()));
  check(scan<std::int64_t>(gpu()));
  if (GetParam() != "metal") check(scan<double>(gpu()));
}

TEST_P(conformance, a_wrong_scan_is_refused_with_its_sizes_before_anything_runs) {
  scan_bench on(gpu());
  constexpr std::size_t count = 20'000;
  const scan<int> sum(gpu());
  const std::size_t needed = sum.workspace_bytes(count);
  const buffer block = on.memory.allocate(200'000, on.work);
  on.work.fill(block, 1);
  const span all = block;
  const span in = all.subspan(0, 80'000);
  const span out = all.subspan(80'000, 80'000);
  const span room = all.subspan(170'000, needed);
  const auto refused = [&](span from, span to, span temporary, span total, const auto&... parts) {
    EXPECT_THAT([&] { sum.inclusive(from, to, count, temporary, on.work, {.total = total}); },
                ThrowsMessage<invalid_argument>(AllOf(HasSubstr(parts)...)));
  };
  const std::string needs = "a scan of 20000 items of 4 bytes needs " + std::to_string(needed);
  refused(in, out, {}, {}, "the workspace has 0 bytes", needs);
  refused(in, out, room.subspan(0, needed - 1), {}, "has " + std::to_string(needed - 1), needs);
  refused(in.subspan(0, 79'999), out, room, {}, "the input has 79999", "needs 80000");
  refused(in, out.subspan(0, 4), room, {}, "the output has 4", "needs 80000");
  refused(in, out, room, all.subspan(160'000, 3), "the total has 3", "needs 4");
  refused(in, all.subspan(4, 80'000), room, {}, "the input of 80000 bytes", "overlap by 79996");
  refused(all.subspan(80'000, 80'000), all.subspan(4, 80'000), room, {},
          "the output of 80000 bytes", "overlap by 4");
  refused(in, out, all.subspan(159'999, needed), {}, "the workspace", "overlap by 1");
  refused(in, out, room, all.subspan(0, 4), "the total", "overlap by 4");
  refused(in, all.subspan(80'001, 80'000), room, {}, "the output", "not aligned to 4");

  scan_bench elsewhere(open("sim"));
  const buffer foreign = elsewhere.memory.allocate(80'000, elsewhere.work);
  refused(foreign, out, room, {}, "the input of 80000 bytes", "belongs to sim");
  refused(in, out, foreign, {}, "the workspace of 80000 bytes", "belongs to sim");
  EXPECT_THROW(sum.inclusive(foreign, foreign, 1, {}, elsewhere.work), invalid_argument);
  for (const std::size_t huge : {SIZE_MAX, SIZE_MAX / 4 + 2, (std::size_t{1} << 32) + 1}) {
    EXPECT_THROW(sum.inclusive(in, out, huge, room, on.work), invalid_argument);
  }
  EXPECT_TRUE(holds_only(on.work, all, 1));
}

TEST_P(conformance, a_scan_waits_for_its_stream_and_the_host_does_not_wait_for_it) {
  scan_bench on(gpu());
  std::optional<scan<unsigned>> sum(gpu());
  for (const std::size_t count : {100, 300'000}) {
    const buffer data = on.put(std::vector<unsigned>(count));
    const buffer room = on.memory.allocate(sum->workspace_bytes(count), on.work);
    const std::size_t allocations = on.memory.stats().driver_allocations;
    gate held(gpu(), on.work);
    on.work.fill(data, 1);
    sum->inclusive(data, data, count, room, on.work);
    EXPECT_FALSE(on.work.record().done());
    held.open();
    if (count != 100) sum.reset();
    EXPECT_EQ(on.get<unsigned>(data).back(), static_cast<unsigned>(0x01010101 * count));
    EXPECT_EQ(on.memory.stats().driver_allocations, allocations);
  }
  EXPECT_EQ(default_pool(gpu()).stats().peak_live_bytes, 0U);
}

TEST_P(conformance, a_scan_takes_its_workspace_from_one_that_is_kept_or_from_a_scratchpad) {
  scan_bench on(gpu());
  const scan<int> sum(gpu());
  pool temporary(gpu());
  workspace kept(on.work, temporary);
  scratchpad scratch(on.work, temporary);
  const auto scan_with = [&](auto& source, std::size_t count) {
    const buffer data = on.put(std::vector<int>(count, 1));
    sum.exclusive(data, data, count, source, on.work);
    EXPECT_TRUE(on.get<int>(data) == counting_from(0, count));
  };
  scan_with(kept, 16'384);
  scan_with(scratch, 16'384);
  EXPECT_EQ(temporary.stats().peak_live_bytes, 0U);
  scan_with(scratch, 50'000);
  EXPECT_EQ(temporary.stats().live_bytes, 0U);
  scan_with(kept, 50'000);
  scan_with(kept, 20'000);
  EXPECT_EQ(kept.size(), sum.workspace_bytes(50'000));
  EXPECT_EQ(temporary.stats().live_bytes, kept.size());
  EXPECT_EQ(temporary.stats().driver_allocations, 1U);

  const stream other = gpu().make_stream();
  EXPECT_THROW(sum.inclusive({}, {}, 0, kept, other), invalid_argument);
  EXPECT_THROW(sum.inclusive({}, {}, 0, scratch, other), invalid_argument);
}

TEST_P(conformance, two_threads_share_one_scan) {
  const scan<int> sum(gpu());
  const auto use = [&](std::size_t count) {
    scan_bench on(gpu());
    workspace kept(on.work);
    const buffer in = on.put(std::vector<int>(count, 1));
    const buffer out = on.memory.allocate(in.size(), on.work);
    for (int i = 0; i < 10; ++i) sum.exclusive(in, out, count, kept, on.work, {.initial = i});
    EXPECT_TRUE(on.get<int>(out) == counting_from(9, count));
  };
  const std::jthread other(use, 270'000);
  use(280'001);
}

}  // namespace
}  // namespace weir::test
