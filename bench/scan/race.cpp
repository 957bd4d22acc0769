#include "race.hpp"

#include <algorithm>
#include <bit>
#include <random>

#include <fmt/core.h>

#include "../timing.hpp"

namespace weir::bench {
namespace {

std::string title_of(std::size_t count, race_kind kind) {
  using detail::kib;
  using detail::mib;
  const std::string size = count < mib
                               ? fmt::format("{} Ki{}", count / kib, count % kib != 0 ? " + 1" : "")
                               : fmt::format("{} Mi", count / mib);
  return std::array{"int, ", "float, ", "select, "}.at(static_cast<std::size_t>(kind)) + size;
}

}  // namespace

std::string scan_times::describe(const std::vector<double>& seconds) const {
  std::string text;
  for (std::size_t i = 0; i < names.size(); ++i) {
    text += fmt::format("{}{} {:.1f}", i == 0 ? "" : ", ", names[i], seconds[i] * 1e6);
  }
  return text + " us";
}

scan_race::scan_race(const device& on, std::size_t count, race_kind kind)
    : count(count),
      kind(kind),
      title(title_of(count, kind)),
      owner(on),
      work(on.make_stream()),
      in(pool(on).allocate<float>(count, work)),
      out(pool(on).allocate<float>(count, work)),
      last_index_(count - 1),
      last_result_(bits_of((count + 15) / 16)) {
  std::vector<std::uint32_t> items(count);
  for (std::size_t i = 0; i < count; i += 16) items[i] = bits_of(1);
  std::vector<std::uint8_t> marks(kind == race_kind::selection ? count : 0);
  std::mt19937 random(1);
  for (std::uint32_t i = 0, flagged = 0; i < marks.size(); ++i) {
    marks[i] = random() % 2;
    items[i] = 2 * i + marks[i];
    if (marks[i] != 0) std::tie(last_index_, last_result_) = std::pair(flagged++, items[i]);
  }
  flags = pool(on).allocate(marks.size(), work);
  selected = pool(on).allocate(4, work);
  work.upload(flags, std::span(marks));
  work.upload(in, std::span(items));
  work.synchronize();
}

std::uint32_t scan_race::bits_of(std::size_t number) const {
  return kind == race_kind::floats ? std::bit_cast<std::uint32_t>(static_cast<float>(number))
                                   : static_cast<std::uint32_t>(number);
}

scan_rival scan_race::weir_rival(std::function<void()> finish, detail::kernel_shape shape) const {
  const char* const name = shape == detail::kernel_shape::by_device ? "weir" : "for GPUs";
  if (kind == race_kind::selection) {
    const selector chooser(detail::load_select(owner, shape));
    const auto kept = std::make_shared<workspace>(work);
    return {name,
            [this, chooser, kept] {
              chooser.select<int>(in, flags, out, selected, count, *kept, work);
            },
            std::move(finish)};
  }
  const scan<float> sum(detail::load_scan(
      owner, kind == race_kind::floats ? detail::number::f32 : detail::number::i32, scan_op::sum,
      shape));
  const auto room =
      std::make_shared<buffer>(pool(owner).allocate(sum.workspace_bytes(count), work));
  return {name,
          [this, sum, room] { sum.inclusive(in, out, count, *room, work, {.threads = threads}); },
          std::move(finish)};
}

scan_times scan_race::time(const std::vector<scan_rival>& rivals) const {
  scan_times times;
  std::vector<trial> trials;
  for (const scan_rival& each : rivals) {
    work.fill(out, 0);
    work.synchronize();
    each.enqueue();
    each.finish();
    std::array<std::uint32_t, 1> last{};
    work.download(std::span(last), span(out).subspan(4 * last_index_, 4));
    work.synchronize();
    if (!each.only_copies && last[0] != last_result_) {
      throw error(each.name + " gives a wrong result for " + title);
    }
    times.names.push_back(each.name);
    const std::size_t calls = std::clamp<std::size_t>(16 * detail::mib / count, 2, 200);
    for (const bool waits : {true, false}) {
      trials.emplace_back([&each, calls, waits] {
        return seconds_of([&] {
                 for (std::size_t i = 1; i <= calls; ++i) {
                   each.enqueue();
                   if (waits || i == calls) each.finish();
                 }
               }) /
               static_cast<double>(calls);
      });
    }
  }
  const std::vector<double> seconds = alternate(trials, count > detail::mib ? 3 : 11);
  for (std::size_t i = 0; i < seconds.size(); ++i) {
    (i % 2 == 0 ? times.call_by_call : times.back_to_back).push_back(seconds[i]);
  }
  return times;
}

void scan_race::print_lead(const scan_times& times, std::size_t over, double aim) const {
  const std::vector<double>& seconds = times.call_by_call;
  print_against(fmt::format("{}, call by call: x {}", title, times.names[over]),
                seconds[over] / seconds[0], at_least(aim), times.describe(seconds));
  print_back_to_back(times, over, at_least(aim));
}

void scan_race::print_back_to_back(const scan_times& times, std::size_t over, target aim) const {
  const std::vector<double>& seconds = times.back_to_back;
  const double ratio = aim.is_ceiling ? seconds[0] / seconds[over] : seconds[over] / seconds[0];
  const std::string what = title + (aim.is_ceiling ? ": time" : ": times faster");
  if (kind == race_kind::floats || (kind == race_kind::selection && count != detail::mib) ||
      (count != scan_counts[0] && count < detail::mib)) {
    return print_against(what, ratio, aim, times.describe(seconds));
  }
  print_headline(fmt::format("scan on {}, {}", owner.info().name, what), ratio, aim,
                 {"µs", seconds[0] * 1e6, times.names[over], seconds[over] * 1e6},
                 times.describe(seconds));
}

}  // namespace weir::bench
