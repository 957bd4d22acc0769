#include "memory/pool/layout.hpp"

#include <algorithm>
#include <tuple>

namespace weir::detail {

layout::layout(const growth_rules& rules, std::vector<std::size_t> segment_bytes,
               const std::vector<run>& gaps, room left)
    : rules_(rules), segment_bytes_(std::move(segment_bytes)), left_(left) {
  // An empty segment is room and not a gap, since anybody may give it back.
  for (const run& gap : gaps) {
    if (rules_.paged() || unpinned(gap.segment, gap.bytes) == 0) gaps_.push_back(gap);
  }
}

std::size_t layout::unpinned(segment_id segment, extent gap) const {
  if (!rules_.paged()) return gap.size() == segment_bytes_[segment] ? gap.size() : 0;
  return excess(round_down(gap.end, rules_.page_bytes), round_up(gap.begin, rules_.page_bytes));
}

/// The pages at both ends of a gap are pinned anyway.
layout::spot layout::cheaper_end(const run& gap, std::size_t size) const {
  const auto [begin, end] = gap.bytes;
  const std::size_t now = unpinned(gap.segment, gap.bytes);
  const std::size_t at_front = now - unpinned(gap.segment, {begin + size, end});
  const std::size_t at_back = now - unpinned(gap.segment, {begin, end - size});
  const std::size_t offset = at_back < at_front ? end - size : begin;
  return {{gap.first, gap.segment, {offset, offset + size}}, std::min(at_front, at_back)};
}

std::optional<layout::spot> layout::find(std::size_t bytes) const {
  if (bytes > rules_.largest_request) return std::nullopt;
  const std::size_t size = round_up(bytes, rules_.block_alignment);
  const std::size_t room = at_least_zero(std::min(left_.in_budget, left_.in_ledger));
  const auto rank = [](const run& gap) {
    return std::tuple(gap.bytes.size(), gap.segment, gap.bytes.begin);
  };
  const run* best = nullptr;
  for (const run& gap : gaps_) {
    if (gap.bytes.size() < size || (best != nullptr && rank(gap) > rank(*best))) continue;
    if (cheaper_end(gap, size).pinned_bytes <= room) best = &gap;
  }
  if (best != nullptr) return cheaper_end(*best, size);

  const run start{no_block, static_cast<segment_id>(segment_bytes_.size()), {0, size}};
  const std::size_t pinned = rules_.paged() ? round_up(size, rules_.page_bytes)
                                            : rules_.segment_bytes(size, sizing::movable, room);
  if (pinned > room) return std::nullopt;
  return spot{start, pinned, rules_.paged() ? rules_.range_bytes() : pinned};
}

std::optional<std::size_t> layout::take(std::size_t bytes) {
  if (bytes == 0) return 0;
  const std::optional<spot> found = find(bytes);
  if (!found) return std::nullopt;
  if (found->fresh_bytes != 0) segment_bytes_.push_back(found->fresh_bytes);
  occupy(found->place.segment, found->place.bytes);
  return found->pinned_bytes;
}

void layout::occupy(segment_id segment, extent bytes) {
  const extent taken{bytes.begin, round_up(bytes.end, rules_.block_alignment)};
  extent around{0, segment_bytes_[segment]};  // without a gap, the segment is empty
  const auto gap = std::find_if(gaps_.begin(), gaps_.end(), [&](const run& each) {
    return each.segment == segment && each.bytes.begin <= taken.begin &&
           taken.end <= each.bytes.end;
  });
  if (gap != gaps_.end()) {
    around = gap->bytes;
    gaps_.erase(gap);
  }
  add_room(-as_signed(unpinned(segment, around)));
  for (const extent rest : {extent{around.begin, taken.begin}, extent{taken.end, around.end}}) {
    if (rest.size() != 0) gaps_.push_back({no_block, segment, rest});
    add_room(as_signed(unpinned(segment, rest)));
  }
}

void layout::release(segment_id segment, extent bytes) {
  const extent freed{bytes.begin, round_up(bytes.end, rules_.block_alignment)};
  extent merged = freed;
  std::size_t before = 0;
  std::erase_if(gaps_, [&](const run& gap) {
    if (gap.segment != segment || (gap.bytes.end != freed.begin && gap.bytes.begin != freed.end)) {
      return false;
    }
    before += unpinned(segment, gap.bytes);
    merged = {std::min(merged.begin, gap.bytes.begin), std::max(merged.end, gap.bytes.end)};
    return true;
  });
  const std::size_t after = unpinned(segment, merged);
  if (rules_.paged() || after == 0) gaps_.push_back({no_block, segment, merged});
  add_room(as_signed(after - before));
}

void layout::add_room(std::int64_t bytes) {
  left_.in_budget += bytes;
  left_.in_ledger += bytes;
}

}  // namespace weir::detail
