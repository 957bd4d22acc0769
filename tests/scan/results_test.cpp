#include <cmath>
#include <numeric>
#include <set>

#include "scan/fixture.hpp"

namespace weir::test {
namespace {

using detail::number;

/// Around each size at which some back end changes what it does, for items of 4 bytes.
std::set<std::size_t> counts_at_edges(std::size_t item_bytes, std::size_t most) {
  const auto size = static_cast<unsigned>(item_bytes);
  const std::size_t lane = detail::run_lane_items(size);
  const std::size_t cuda = detail::cuda_tile(size).items();
  std::set<std::size_t> counts{0};
  for (const std::size_t edge :
       {std::size_t{1}, std::size_t{8}, std::size_t{32}, std::size_t{128}, lane, 16 * lane,
        128 * lane, 256 * lane, 512 * lane, 1280 * lane, cuda / 8, cuda, 2 * cuda, 3 * cuda,
        std::size_t{16'384}, 256 * kib / size, 512 * kib / size, mib / size, 1152 * kib / size}) {
    if (edge < most) counts.insert({edge - 1, edge, edge + 1});
  }
  return counts;
}

TEST_P(scans, sums_are_right_around_every_edge_and_at_random_sizes) {
  for (const number type : {number::i32, number::f64}) {
    const subject sum = builtin(type);
    for (const std::size_t count : counts_at_edges(sum.item_bytes, SIZE_MAX)) {
      expect_right(sum, count);
    }
    for (int i = 0; i < 20; ++i) expect_right(sum, random_() % (std::size_t{1} << i));
  }
}

TEST_P(scans, every_type_has_a_sum_a_minimum_and_a_maximum) {
  for (const number type :
       {number::i32, number::u32, number::i64, number::u64, number::f32, number::f64}) {
    for (const scan_op op : {scan_op::sum, scan_op::minimum, scan_op::maximum}) {
      const subject tried = builtin(type, op);
      const std::size_t count = (acted() ? 160 * kib : 1100 * kib) / tried.item_bytes + 3;
      expect_right(tried, {.count = count, .inclusive = false, .with_initial = true});
      expect_right(tried, {.count = count, .in_place = true, .in_shift = 1});
    }
  }
}

TEST_P(scans, own_operators_keep_their_operands_in_order_at_every_size_of_item) {
  for (const std::size_t size :
       {std::size_t{1}, sizeof(odd_sized), sizeof(matrix), sizeof(largest)}) {
    const subject composed = own(size);
    for (const std::size_t count : counts_at_edges(size, 16'385)) expect_right(composed, count);
    expect_right(composed, {.count = size == sizeof(largest) ? 30'001U : 100'003U});
  }
}

TEST_P(scans, in_place_and_shifted_by_one) {
  const subject sum = builtin(number::u32);
  expect_right(sum, {.count = 1'000'003, .in_place = true});
  expect_right(sum, {1'000'003, false, true, true});
  expect_right(builtin(number::i64), {.count = 2, .out_shift = 1});
}

TEST_P(scans, runs_of_several_tiles_and_outputs_larger_than_the_caches_are_right) {
  const subject sum = builtin(number::u64);
  expect_right(sum, {.count = 7 * mib / 4 + 1, .with_initial = true});
  if (on("cpu"))
    expect_right(sum, {.count = 2 * mib + 5, .inclusive = false, .with_initial = true});
  if (on("cpu")) expect_right(sum, {.count = 2 * mib + 5, .with_initial = true, .out_shift = 1});
}

/// Also what Oclgrind runs, which is a thousand times slower than a driver.
TEST_P(scans, a_short_tour_of_the_kernels) {
  const subject sum = builtin(number::f32);
  for (const std::size_t count : {0, 1, 17, 3841}) expect_right(sum, count);
  expect_right(sum, {acted() ? 16'385U : 131'073U, false, true, true, 1});
  expect_right(own(sizeof(odd_sized)), {.count = 1000, .out_shift = 1});
}

TEST_P(scans, one_workspace_serves_scan_after_scan_and_floats_repeat_to_the_bit) {
  const int times = acted() || on("sim") ? 3 : 100;
  std::vector<float> items(300'000);
  for (float& each : items) each = std::uniform_real_distribution<float>(-1, 3)(random_);
  const buffer in = on_device(items);
  const buffer out = memory().allocate<float>(items.size() + 1, work());
  const scan<float> sum(builtin(number::f32).engine);
  workspace kept(work(), memory());
  bytes first;
  for (int i = 0; i < times; ++i) {
    const span shifted = span(out).subspan(i % 2 * sizeof(float), in.size());
    sum.inclusive(in, shifted, items.size(), kept, work());
    if (i == 0) first = contents(work(), shifted);
    ASSERT_EQ(std::memcmp(contents(work(), shifted).data(), first.data(), first.size()), 0) << i;
  }
  const double exact = std::accumulate(items.begin(), items.end(), 0.0);
  EXPECT_NEAR(on_host<float>(span(out).subspan(in.size() - 4, 4))[0], exact, exact * 1e-5 + 3);
}

TEST_P(scans, a_million_integers_are_right_time_after_time) {
  if (acted() || on("sim")) GTEST_SKIP() << "this is for kernels that run at their real speed";
  constexpr std::size_t count = 1'000'000;
  std::vector<std::uint32_t> items(count);
  for (auto& each : items) each = random_();
  const buffer in = on_device(items);
  std::inclusive_scan(items.begin(), items.end(), items.begin());
  const buffer out = memory().allocate(in.size(), work());
  const scan<std::uint32_t> sum(gpu());
  workspace kept(work(), memory());
  std::vector<std::uint32_t> found(count);
  for (std::size_t i = 0; i < repeats(2000); ++i) {
    work().fill(out, 0);
    sum.inclusive(in, out, count, kept, work());
    work().download(std::span(found), out);
    work().synchronize();
    ASSERT_EQ(std::memcmp(found.data(), items.data(), in.size()), 0) << i;
  }
}

TEST_P(scans, a_nan_spreads_through_minima_and_maxima) {
  std::vector<float> items(40'000, 1);
  items[9001] = NAN;
  const buffer in = on_device(items);
  const buffer out = memory().allocate(in.size(), work());
  workspace kept(work());
  for (const scan_op op : {scan_op::minimum, scan_op::maximum}) {
    scan<float>(builtin(number::f32, op).engine).inclusive(in, out, items.size(), kept, work());
    const auto found = on_host<float>(out);
    EXPECT_EQ(std::count(found.begin(), found.begin() + 9001, 1), 9001);
    EXPECT_TRUE(
        std::all_of(found.begin() + 9001, found.end(), [](float x) { return std::isnan(x); }));
  }
}

}  // namespace
}  // namespace weir::test
