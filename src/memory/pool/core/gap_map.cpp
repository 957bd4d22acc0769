#include "memory/pool/core/gap_map.hpp"

#include <algorithm>
#include <utility>

#include <weir/error.hpp>

namespace weir::detail {

std::size_t gap_map::room() const {
  return at_least_zero(std::min(most_.by_budget, most_.by_ledger) - as_signed(pinned_bytes_));
}

/// What would be left of the gap on either side.
std::array<gap_map::gap, 2> gap_map::beside_new_block(const gap& within, extent bytes) const {
  std::array rest{gap{within.with({within.bytes.begin, bytes.begin})},
                  gap{within.with({bytes.end, within.bytes.end})}};
  for (gap& each : rest) {
    if (rules_.paged())
      each.unpinned = overlap_of(within.unpinned, pages_within(each.bytes, rules_.page_bytes));
  }
  return rest;
}

/// The segment's last gap that begins at or before the offset, or null.
const gap_map::gap* gap_map::last_from(segment_id segment, std::size_t offset) const {
  const auto after = gaps_.upper_bound({segment, offset});
  if (after == gaps_.begin() || std::prev(after)->second.segment != segment) return nullptr;
  return &std::prev(after)->second;
}

gap_map::gap gap_map::around(segment_id segment, std::size_t offset) const {
  const gap* const found = last_from(segment, offset);
  if (found == nullptr || offset >= found->bytes.end)
    throw error("broken invariant: free bytes lie in a gap");
  return *found;
}

/// Calls `change(set, entry)` for each entry that the gap has.
template <class Change>
void gap_map::index(const gap& each, Change change) {
  const auto enter = [&](std::set<sized>& set, extent part) {
    if (part.size() != 0) change(set, sized{part.size(), each.segment, part.begin});
  };
  const extent loose = each.unpinned;
  enter(unswept_, loose);
  if (rules_.paged() || loose.size() == 0) enter(by_size_, each.bytes);
  if (!rules_.paged()) return;
  if (loose.size() == 0) return enter(costless_, each.bytes);
  enter(costless_, {each.bytes.begin, loose.begin});
  enter(costless_, {loose.end, each.bytes.end});
}

void gap_map::add_gap(const run& added) {
  if (added.bytes.size() == 0) return;
  const bool is_whole = added.bytes.size() == segment_bytes_[added.segment];
  enter_gap({added, rules_.paged() ? pages_->within(added).bytes
                    : is_whole     ? added.bytes
                                   : extent{}});
}

void gap_map::enter_gap(const gap& added) {
  if (added.bytes.size() == 0) return;
  // Maps are drawn in order, and pools grow at their end, so the hints are mostly right.
  gaps_.emplace_hint(gaps_.end(), position{added.segment, added.bytes.begin}, added);
  index(added, [](std::set<sized>& set, const sized& entry) { set.insert(set.end(), entry); });
  pinned_bytes_ -= added.unpinned.size();
}

void gap_map::remove_gap(const gap& gone) {
  gaps_.erase({gone.segment, gone.bytes.begin});
  index(gone, [](std::set<sized>& set, const sized& entry) { set.erase(entry); });
  pinned_bytes_ += gone.unpinned.size();
}

void gap_map::add_segment(segment_id id, std::size_t bytes) {
  if (id >= segment_bytes_.size()) segment_bytes_.resize(id + 1);
  pinned_bytes_ += segment_bytes_[id] = bytes;
}

void gap_map::remove_segment(segment_id id) {
  remove_gap(around(id, 0));
  pinned_bytes_ -= std::exchange(segment_bytes_[id], 0);
}

/// What a block there would pin.
std::size_t gap_map::cost(const gap& within, extent bytes) const {
  const auto [below, above] = beside_new_block(within, bytes);
  return within.unpinned.size() - below.unpinned.size() - above.unpinned.size();
}

bool gap_map::allows(const run& place) const {
  const gap* const within = last_from(place.segment, place.bytes.begin);
  return within != nullptr && place.bytes.end <= within->bytes.end &&
         cost(*within, place.bytes) <= room();
}

/// The pages at both ends of a gap are pinned anyway.
gap_map::spot gap_map::cheaper_end(const gap& within, std::size_t size) const {
  const auto [begin, end] = within.bytes;
  const std::size_t at_front = cost(within, {begin, begin + size});
  const std::size_t at_back = cost(within, {end - size, end});
  const std::size_t offset = at_back < at_front ? end - size : begin;
  return {within.with({offset, offset + size}), std::min(at_front, at_back)};
}

std::optional<gap_map::spot> gap_map::find(std::size_t bytes) const {
  if (bytes > rules_.largest_request) return std::nullopt;
  const std::size_t size = round_up(bytes, rules_.block_alignment);
  for (const std::set<sized>* candidates : {&by_size_, &costless_}) {
    const auto smallest = candidates->lower_bound({size, 0, 0});
    if (smallest == candidates->end()) continue;
    const spot found = cheaper_end(around(std::get<1>(*smallest), std::get<2>(*smallest)), size);
    if (found.pinned_bytes <= room()) return found;
  }
  const std::size_t pinned = rules_.paged()
                                 ? round_up(size, rules_.page_bytes)
                                 : rules_.segment_bytes(size, growth_policy::movable, room());
  if (pinned > room() ||
      as_signed(pinned_bytes_ + round_up(pinned, rules_.segment_step)) > most_.by_ledger)
    return std::nullopt;
  return spot{{static_cast<segment_id>(segment_bytes_.size()), {0, size}},
              pinned,
              rules_.paged() ? rules_.range_bytes() : pinned};
}

std::optional<std::size_t> gap_map::take(std::size_t bytes) {
  if (bytes == 0) return 0;
  const std::optional<spot> found = find(bytes);
  if (!found) return std::nullopt;
  if (found->fresh_bytes != 0) {
    add_segment(found->place.segment, found->fresh_bytes);
    add_gap({found->place.segment, {0, found->fresh_bytes}});
    share_ledger(round_up(found->fresh_bytes, rules_.segment_step) - found->fresh_bytes);
  }
  const gap free = around(found->place.segment, found->place.bytes.begin);
  remove_gap(free);
  for (const gap& rest : beside_new_block(free, found->place.bytes)) enter_gap(rest);
  return found->pinned_bytes;
}

std::optional<gap_map::gap> gap_map::empty_segment_of(std::size_t bytes) const {
  const auto found = unswept_.lower_bound({bytes, 0, 0});
  if (rules_.paged() || found == unswept_.end() || std::get<0>(*found) != bytes)
    return std::nullopt;
  return around(std::get<1>(*found), 0);
}

void gap_map::occupy(const run& place) {
  while (!is_live(place)) {
    const gap free = *last_from(place.segment, place.bytes.end - 1);
    remove_gap(free);
    add_gap(free.with({free.bytes.begin, place.bytes.begin}));
    add_gap(place.with({place.bytes.end, free.bytes.end}));
  }
}

void gap_map::release(const run& place) {
  run merged = place;
  if (const auto next = gaps_.find({place.segment, place.bytes.end}); next != gaps_.end()) {
    merged.bytes.end = next->second.bytes.end;
    remove_gap(gap(next->second));
  }
  if (const gap* const last = last_from(place.segment, place.bytes.begin);
      last != nullptr && last->bytes.end == place.bytes.begin) {
    merged = last->with({last->bytes.begin, merged.bytes.end});
    remove_gap(gap(*last));
  }
  add_gap(merged);
}

bool gap_map::is_live(const run& place) const {
  if (place.segment >= segment_bytes_.size() || place.bytes.end > segment_bytes_[place.segment])
    return false;
  const gap* const last = last_from(place.segment, place.bytes.end - 1);
  return last == nullptr || last->bytes.end <= place.bytes.begin;
}

bool gap_map::has_the_gaps_of(const gap_map& other) const {
  return std::ranges::equal(gaps_, other.gaps_, [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.bytes.end == b.second.bytes.end;
  });
}

void gap_map::set_swept(segment_id segment, std::size_t offset, bool swept) {
  const extent loose = around(segment, offset).unpinned;
  const sized entry{loose.size(), segment, loose.begin};
  if (swept || loose.size() == 0) {
    unswept_.erase(entry);
  } else {
    unswept_.insert(entry);
  }
}

}  // namespace weir::detail
