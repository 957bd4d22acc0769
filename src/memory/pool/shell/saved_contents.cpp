#include "memory/pool/shell/saved_contents.hpp"

#include "device/access.hpp"
#include "device/attempts.hpp"

namespace weir::detail {
namespace {

/// A partial wake gives the host's memory back by this much.
constexpr std::size_t largest_part = gib;

location on_device(region* in, std::size_t begin, std::size_t end) {
  return {in, begin, end - begin, begin, end - begin};
}

}  // namespace

template <class Enqueue>
void saved_contents::copy_and_wait(Enqueue enqueue) {
  const auto wait = [&] { copier_->wait_on_host(copier_->seal()); };
  try {
    enqueue();
    wait();
  } catch (const error&) {
    try_a_few_times(wait);  // the caller is about to take away what the copies use
    throw;
  }
}

std::size_t saved_contents::save(std::span<const ticket::part> places, pool_state& host) {
  if (!copier_) copier_ = device_.make_stream({});
  std::size_t left = 0;
  for (const ticket::part& each : places) left += each.place.bytes.size();
  if (left > excess(host.limit_bytes(), host.stats().live_bytes)) return left;
  std::vector<std::pair<const ticket::part*, copy>> added;
  for (const ticket::part& each : places) {
    for (std::size_t begin = each.place.bytes.begin; begin < each.place.bytes.end;
         begin += largest_part) {
      const std::size_t bytes = std::min(each.place.bytes.end - begin, largest_part);
      buffer& made =
          *added.emplace_back(&each, copy{std::make_shared<buffer>(), begin}).second.bytes;
      if (!host.allocate(access::allocation_of(made), bytes, *copier_, granule)) return left;
      left -= bytes;
    }
  }
  copy_and_wait([&] {
    for (const auto& [from, to] : added)
      copier_->relocate(access::locate(*to.bytes),
                        on_device(from->memory, to.begin, to.begin + to.bytes->size()));
  });
  for (const auto& [from, to] : added)
    copies_[from->place.segment].add(to.begin, to.begin + to.bytes->size(), to, false);
  return 0;
}

void saved_contents::restore(std::span<const ticket::part> places) {
  if (copies_.empty()) return;
  copy_and_wait([&] {
    for (const ticket::part& each : places) {
      const auto copy_back = [&](std::size_t begin, std::size_t end, const copy& its) {
        copier_->relocate(on_device(each.memory, begin, end),
                          access::locate(span(*its.bytes).subspan(begin - its.begin, end - begin)));
      };
      copies_[each.place.segment].for_each_within(each.place.bytes.begin, each.place.bytes.end,
                                                  copy_back);
    }
  });
}

void saved_contents::keep_only(std::span<const run> pages) {
  if (copies_.empty()) return;
  std::map<segment_id, address_ranges<copy>> kept;
  for (const run& each : pages) {
    const auto keep = [&](std::size_t begin, std::size_t end, const copy& its) {
      kept[each.segment].add(begin, end, its, false);
    };
    copies_[each.segment].for_each_within(each.bytes.begin, each.bytes.end, keep);
  }
  copies_.swap(kept);
}

}  // namespace weir::detail
