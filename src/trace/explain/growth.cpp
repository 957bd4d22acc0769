// Finds the iterations of a trace, and the sites that hold more after each.

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "trace/explain/explain.hpp"

namespace weir::detail {
namespace {

/// The allocations of one stack, or of one stack and size.
struct recurrence {
  std::uint32_t count = 0;
  moment first = 0;
  moment last = 0;
  // Of the gaps after the first, which has the warm-up in it.
  moment shortest = never;
  moment longest = 0;

  void add(moment when) {
    if (++count == 1) first = when;
    if (count > 2) {
      shortest = std::min(shortest, when - last);
      longest = std::max(longest, when - last);
    }
    last = when;
  }

  /// It comes at even steps, through most of the trace.
  [[nodiscard]] bool marks_iterations(moment events) const {
    if (count < 3 || longest / 2 > shortest) return false;
    const double span = last - first;
    const double first_gap = span - static_cast<double>(longest) * (count - 2);
    return first_gap <= 4.0 * longest && (count > 3 || longest <= 2 * first_gap) &&
           span + longest >= 0.6 * events;
  }
};

std::uint64_t sized_key(const block_life& block) {
  return block.bytes * 0x9E37'79B9'7F4A'7C15 + block.stack;
}

/// Where each iteration starts: at the rarest allocation that comes evenly.
std::vector<moment> find_iterations(const history& past) {
  // What marks iterations shows up early, so later sizes need no entry.
  constexpr std::size_t most_sizes = 50'000;
  std::vector<recurrence> by_stack(past.stacks.stacks().size());
  std::unordered_map<std::uint64_t, recurrence> by_size;
  for (const block_life& each : past.blocks) {
    if (each.born == 0) continue;
    if (each.stack != 0) by_stack[each.stack].add(each.born);
    if (by_size.size() < most_sizes || by_size.contains(sized_key(each))) {
      by_size[sized_key(each)].add(each.born);
    }
  }
  const recurrence* best = nullptr;
  bool sized = false;
  const auto consider = [&](const recurrence& each, bool with_size) {
    if (!each.marks_iterations(past.events)) return;
    if (best != nullptr && std::pair(best->count, best->first) <= std::pair(each.count, each.first))
      return;
    best = &each;
    sized = with_size;
  };
  for (const recurrence& each : by_stack) consider(each, false);
  for (const auto& [key, each] : by_size) consider(each, true);

  std::vector<moment> starts;
  const block_life* marker = nullptr;
  for (const block_life& each : past.blocks) {
    if (best != nullptr && each.born == best->first) marker = &each;
    if (marker != nullptr && each.born != 0 && each.stack == marker->stack &&
        (!sized || each.bytes == marker->bytes)) {
      starts.push_back(each.born);
    }
  }
  return starts;
}

/// Whether a stack is first seen after then. Without stacks, it may be so.
bool has_other_work_after(const history& past, moment when) {
  std::vector<bool> seen(past.stacks.stacks().size());
  for (const block_life& each : past.blocks) {
    if (each.born == 0) continue;
    if (each.born > when && !seen[each.stack]) return true;
    seen[each.stack] = true;
  }
  return seen.size() == 1;
}

struct site_course {
  std::uint64_t live = 0;
  std::uint64_t first = 0;
  std::uint64_t last = 0;  // at the start of the latest iteration
  std::size_t rises = 0;
  bool fell = false;
  bool touched = false;
};

}  // namespace

growth_by_site find_growth(const history& past, const block_order& order) {
  const std::vector<moment> starts = find_iterations(past);
  growth_by_site found{starts.size(), {}};
  if (starts.empty()) return found;
  // The first iteration makes what stays, such as an optimiser's state.
  const std::size_t settled = starts.size() > 3 ? 1 : 0;

  std::vector<site_course> sites(past.stacks.sites().size());
  std::vector<site_course*> touched;
  const auto change = [&](std::uint32_t index, bool born) {
    const block_life& block = past.blocks[index];
    site_course& site = sites[past.stacks.site_of(block.stack)];
    site.live = born ? site.live + block.bytes : site.live - block.bytes;
    if (!std::exchange(site.touched, true)) touched.push_back(&site);
  };
  moment when = 0;
  const auto advance = [&](moment until) {
    for (; when < until; ++when) {
      order.visit(
          when, [&](auto block) { change(block, true); },
          [&](auto block) { change(block, false); });
    }
  };
  for (std::size_t i = settled; i < starts.size(); ++i) {
    advance(starts[i]);
    for (site_course* site : std::exchange(touched, {})) {
      if (i == settled) site->first = site->last = site->live;
      site->rises += site->live > site->last ? 1 : 0;
      site->fell |= site->live < site->last;
      site->last = site->live;
      site->touched = false;
    }
  }
  // The layers of one step repeat too. But other work follows them, and frees what they built up.
  if (has_other_work_after(past, starts.back())) {
    advance(past.events + 1);
    for (site_course& site : sites) site.fell |= site.live < site.last;
  }
  const std::size_t steps = starts.size() - 1 - settled;
  for (site_id id = 0; id < sites.size(); ++id) {
    const site_course& site = sites[id];
    if (site.fell || site.rises < 2 || 2 * site.rises <= steps) continue;
    found.sites.push_back({id, (site.last - site.first) / steps, site.last});
  }
  std::stable_sort(found.sites.begin(), found.sites.end(), [](const auto& a, const auto& b) {
    return a.bytes_each_iteration > b.bytes_each_iteration;
  });
  return found;
}

}  // namespace weir::detail
