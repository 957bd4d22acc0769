// Narrow input, counts on the device, and selection.

#include <numeric>

#include <hwy/targets.h>

#include "scan/fixture.hpp"

namespace weir::test {
namespace {

struct selection {
  std::size_t count;
  std::size_t item_bytes = 4;
  unsigned percent = 50;
  bool indices = false;
  std::size_t room = SIZE_MAX;  ///< Items.
  std::optional<std::uint64_t> counted = std::nullopt;
  std::size_t shift = 0;  ///< Bytes before the input and the flags.
};

class next_steps : public scans {
 protected:
  template <class T, class Input>
  void expect_wider_sum(detail::number type, std::size_t count) {
    SCOPED_TRACE(testing::Message() << sizeof(Input) << " to " << sizeof(T) << ", count " << count);
    std::vector<Input> items(count + 1);
    for (Input& each : items)
      each = static_cast<Input>(std::is_integral_v<T> ? random_() : random_() % 1000);
    std::vector<T> expected(count + 1);
    for (std::size_t i = 0; i < count; ++i)
      expected[i + 1] = detail::add_items()(expected[i], static_cast<T>(items[i + 1]));
    const buffer in = on_device(items);
    const buffer out = memory().allocate<T>(count + 1, work());
    scan<T, Input>(builtin(type).engine)
        .exclusive(span(in).subspan(sizeof(Input), count * sizeof(Input)), out, count,
                   workspace(work(), memory()), work(),
                   {.initial = T(), .total = span(out).subspan(count * sizeof(T), sizeof(T))});
    EXPECT_TRUE(on_host<T>(out) == expected);
  }

  void expect_selected(const selection& chosen) {
    const auto [count, size, percent, indices, room, counted, shift] = chosen;
    SCOPED_TRACE(testing::Message() << count << " of " << size << " bytes, " << percent
                                    << "%, indices " << indices << ", room " << room);
    bytes items(shift + count * size + 1);
    bytes flags(shift + count + 1);
    std::minstd_rand quick(random_());
    for (std::uint8_t& each : items) each = quick();
    for (std::uint8_t& each : flags) each = quick() % 100 < percent ? quick() % 255 + 1 : 0;
    const std::size_t fits = std::min(room, count);
    bytes expected(fits * size + 64, 0xAB);
    std::uint64_t flagged = 0;
    for (std::uint64_t i = 0; i < std::min<std::uint64_t>(count, counted.value_or(count)); ++i) {
      if (flags[shift + i] == 0 || flagged++ >= fits) continue;
      const void* const item = indices ? static_cast<void*>(&i) : &items[shift + i * size];
      std::memcpy(&expected[(flagged - 1) * size], item, size);
    }

    if (!engine_) engine_ = detail::load_select(gpu(), shape());
    const buffer in = on_device(items);
    const buffer marks = on_device(flags);
    const buffer out = on_device(bytes(expected.size(), 0xAB));
    const buffer limit = on_device(std::vector{counted.value_or(0)});
    const buffer selected = on_device(std::vector<std::uint64_t>{UINT32_MAX});
    const buffer dirty =
        on_device(bytes(detail::select_workspace_bytes(*engine_, count) + 1, 0xCD));
    const std::size_t number_bytes = random_() % 2 == 0 ? 4 : 8;
    detail::run_select(*engine_,
                       {span(in).subspan(shift, count * size),
                        span(marks).subspan(shift, count),
                        span(out).subspan(0, fits * size),
                        span(selected).subspan(0, number_bytes),
                        span(limit).subspan(0, counted ? number_bytes : 0),
                        count,
                        {size, 1},
                        indices,
                        0},
                       span(dirty).subspan(1, dirty.size() - 1), work());
    EXPECT_EQ(on_host<std::uint64_t>(selected)[0], flagged);
    EXPECT_TRUE(contents(work(), out) == expected);
  }

  /// Enough for several groups or threads.
  static std::size_t many() { return acted() ? 40'001 : 1'100'001; }

 private:
  detail::select_handle engine_;
};

INSTANTIATE_TEST_SUITE_P(scans_on, next_steps, testing::ValuesIn(scan_forms),
                         [](const auto& info) { return std::string(info.param); });

TEST_P(next_steps, narrow_items_go_into_wider_sums) {
  using detail::number;
  for (const std::size_t count : {std::size_t{0}, std::size_t{77}, many()})
    expect_wider_sum<std::uint32_t, std::uint8_t>(number::u32, count);
  expect_wider_sum<std::int32_t, std::int8_t>(number::i32, 5000);
  expect_wider_sum<std::uint32_t, std::uint16_t>(number::u32, 5000);
  expect_wider_sum<std::int64_t, std::int16_t>(number::i64, 5000);
  expect_wider_sum<std::int64_t, std::int32_t>(number::i64, 5000);
  expect_wider_sum<std::uint64_t, std::uint32_t>(number::u64, many());
  if (!on("metal")) expect_wider_sum<double, float>(number::f64, many());
  EXPECT_THROW((scan<int, char>(gpu(), scan_op::maximum)), invalid_argument);
}

TEST_P(next_steps, a_count_on_the_device_limits_what_a_scan_reads_and_writes) {
  const scan<std::uint32_t> sum(builtin(detail::number::u32).engine);
  workspace kept(work(), memory());
  for (const std::size_t most : {std::size_t{100}, many()}) {
    const buffer in = on_device(std::vector<std::uint32_t>(most, 1));
    for (const std::uint64_t count : {std::size_t{0}, most / 2 + 1, most, std::size_t{1} << 32}) {
      const buffer counted = on_device(std::vector{count});
      const buffer out = on_device(std::vector<std::uint32_t>(most + 1, 9));
      sum.inclusive(in, out, most, kept, work(),
                    {.initial = 0,
                     .total = span(out).subspan(4 * most, 4),
                     .count = span(counted).subspan(0, count == most / 2 + 1 ? 4 : 8)});
      std::vector<std::uint32_t> expected(most + 1, 9);
      expected.back() = std::min<std::size_t>(count, most);
      std::iota(expected.begin(), expected.begin() + expected.back(), 1);
      EXPECT_TRUE(on_host<std::uint32_t>(out) == expected) << count << " of " << most;
    }
  }
}

TEST_P(next_steps, selection_is_right_at_every_size_and_density) {
  for (const std::size_t count : {0, 1, 63, 64, 65, 4097, 16'384, 16'385})
    expect_selected({.count = count, .shift = count % 3});
  for (const unsigned percent : {0, 2, 50, 100}) expect_selected({many(), 4, percent});
  for (const std::size_t size : {1, 2, 3, 8, 12, 16, 100}) expect_selected({3000, size, 70});
  for (const std::size_t size : {4, 8}) expect_selected({many(), size, 30, true});
}

TEST_P(next_steps, selection_keeps_to_its_room_and_to_a_count_on_the_device) {
  for (const std::size_t count : {std::size_t{1000}, many()}) {
    expect_selected({.count = count, .room = 0});
    expect_selected({.count = count, .room = count / 3});
    expect_selected({.count = count, .counted = 0});
    expect_selected({.count = count, .counted = count / 2 + 1});
  }
  expect_selected({.count = 1000, .counted = 1001});
}

TEST_P(next_steps, a_short_tour_of_the_kernels) {
  expect_selected({.count = 100, .item_bytes = 3, .shift = 1});
  expect_selected({.count = 17'000, .room = 5000, .counted = 16'999});
  expect_wider_sum<std::uint32_t, std::uint8_t>(detail::number::u32, 4000);
}

TEST_P(next_steps, every_instruction_set_selects_the_same) {
  if (!on("cpu")) GTEST_SKIP() << "only the cpu back end has instruction sets";
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    for (const unsigned percent : {3, 50, 97}) {
      for (const std::size_t size : {4, 8}) {
        for (const bool indices : {false, true})
          expect_selected({5003, size, percent, indices, 3000});
      }
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST_P(next_steps, the_number_of_threads_changes_no_bit) {
  if (!on("cpu")) GTEST_SKIP() << "only the cpu back end takes a number of threads";
  std::vector<float> items(many());
  for (float& each : items) each = std::uniform_real_distribution<float>(-1, 3)(random_);
  const auto summed = [&](unsigned threads, std::optional<float> initial) {
    const buffer data = on_device(items);
    scan<float>(gpu()).inclusive(data, data, items.size(), workspace(work(), memory()), work(),
                                 {.initial = initial, .threads = threads});
    return contents(work(), data);
  };
  EXPECT_TRUE(summed(1, std::nullopt) == summed(0, std::nullopt));
  EXPECT_TRUE(summed(1, 0.1F) == summed(2, 0.1F));
}

TEST_P(next_steps, one_lent_workspace_serves_a_selection_and_a_scan_of_its_result) {
  constexpr std::size_t count = 20'000;
  bytes marks(count);
  for (std::size_t i = 0; i < count; i += 1000) marks[i] = 1;
  const buffer flags = on_device(marks);
  const buffer found = on_device(std::vector<std::uint32_t>(count));
  const buffer number = memory().allocate(4, work());
  const selector chooser(gpu());
  workspace kept(work(), memory());
  const span lent = kept.lend(64 * kib);
  work().fill(lent, 0xEE);
  const std::size_t live = memory().stats().live_bytes;

  chooser.select_indices<std::uint32_t>(flags, found, number, count, kept, work());
  scan<std::uint32_t>(gpu()).inclusive(found, found, count, kept, work(), {.count = number});
  EXPECT_EQ(memory().stats().live_bytes, live);
  EXPECT_TRUE(overlap(kept.lend(1), lent));
  EXPECT_THAT(on_host<std::uint32_t>(span(found).subspan(19 * sizeof(std::uint32_t), 8)),
              testing::ElementsAre(190'000, 0));
  EXPECT_THAT(
      [&] { chooser.select<std::uint32_t>(found, flags, found, number, count, kept, work()); },
      ThrowsMessage<invalid_argument>(HasSubstr("overlap")));
  EXPECT_THROW(chooser.select_indices<int>(flags, found, flags, count, kept, work()),
               invalid_argument);
}

}  // namespace
}  // namespace weir::test
