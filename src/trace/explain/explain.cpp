#include "trace/explain/explain.hpp"

#include <algorithm>
#include <future>

#include <fmt/core.h>

#include "core/sizes.hpp"

namespace weir::detail {
namespace {

std::vector<site_share> shares_at(const history& past, moment when, bool older) {
  std::vector<site_share> shares(past.stacks.sites().size());
  for (const block_life& each : past.blocks) {
    if (!each.is_live_at(when) || (each.born == 0) != older) continue;
    site_share& share = shares[past.stacks.site_of(each.stack)];
    share = {past.stacks.site_of(each.stack), share.bytes + each.bytes, share.blocks + 1};
  }
  std::erase_if(shares, [](const site_share& each) { return each.blocks == 0; });
  std::stable_sort(shares.begin(), shares.end(),
                   [](const site_share& a, const site_share& b) { return a.bytes > b.bytes; });
  return shares;
}

std::vector<std::string> limits_of(const trace& recorded, const history& past,
                                   const explanation& found) {
  std::vector<std::string> limits;
  const auto note = [&](bool applies, std::string text) {
    if (applies) limits.push_back(std::move(text));
  };
  const bool profile = recorded.format == trace_format::kineto;
  const bool late = found.older_bytes_at_start != 0 || !recorded.starts_empty();
  note(recorded.cut_short, "The file is cut short. Its last row and all later events are lost.");
  note(past.dropped_events != 0,
       fmt::format("Its first {} events were dropped to make room.", past.dropped_events));
  note(late && !past.by_weir,
       "It starts late, or its early history was cut: the file does not say which.");
  note(found.older_bytes_at_start != 0,
       fmt::format("{} {} older than the trace, so when it was allocated is not known.",
                   format_bytes(found.older_bytes_at_start),
                   past.knows_holdings || profile ? "is" : "or more is"));
  note(!found.peak_held_bytes, "It does not record what the allocator held.");
  note(profile, "A profile has no stacks, streams or segments, and its sizes are already rounded.");
  note(!profile && past.stacks.sites().size() == 1, "It has no stacks or labels.");
  note(past.by_weir, "A recording shows pending frees only where a request failed.");
  for (const device_summary& each : past.other_devices) {
    note(true,
         fmt::format(
             "Device {0} peaks at {1} live{2}; see it with --recorded-device {0}.", each.device,
             format_bytes(each.peak_live_bytes),
             each.peak_held_bytes ? " and " + format_bytes(*each.peak_held_bytes) + " held" : ""));
  }
  return limits;
}

}  // namespace

block_order::block_order(const history& past) : events_(past.events + std::size_t{1}, no_change) {
  for (std::uint32_t i = 0; i < past.blocks.size(); ++i) {
    const block_life& each = past.blocks[i];
    each.born == 0 ? older_.push_back(i) : void(events_[each.born] = 2 * i);
    if (each.died != never) events_[each.died] = 2 * i + 1;
  }
}

explanation explain(const trace& recorded, history& past) {
  const block_order order(past);
  const bool placed_by_weir = recorded.format == trace_format::static_csv;
  placed_blocks places;
  auto budget = std::async(std::launch::async, [&] {
    return find_smallest_budget(past, order, placed_by_weir ? &places : nullptr);
  });
  explanation found;
  follow_memory(recorded, past, order, found);
  found.peak_by_site = shares_at(past, found.peak.when, false);
  found.older_by_site = shares_at(past, found.peak.when, true);
  found.growing = find_growth(past, order);
  found.limits = limits_of(recorded, past, found);
  found.budget = budget.get();
  for (std::size_t i = 0; i < places.addresses.size(); ++i)
    past.blocks[i].address = places.addresses[i];
  past.pieces.merge(places.pieces);
  return found;
}

}  // namespace weir::detail
