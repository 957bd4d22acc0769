// Where a block comes from when neither the stream's own blocks nor the idle ones have room.

#include <tuple>

#include "memory/pool/pool_state.hpp"

namespace weir::detail {
namespace {

/// A stream may always have this much pinned memory freed but unfinished before the host waits.
constexpr std::size_t least_backlog = 4 * mib;

/// How far a pool may grow past what it needs, to keep streams apart.
constexpr std::size_t allowed_waste(std::size_t needed) {
  return std::max(needed / 8, 64 * mib);
}

}  // namespace

block_id pool_state::find(const request& want, guard& lock) {
  for (;;) {
    order_.begin_request();
    if (const block_id id = take_from_other_streams(want)) return id;
    if (!wait_for_backlog(want, lock)) {
      if (const block_id id = grow(want, patience_before_growth())) return id;

      // Only now, because a late fence also waits for work that was enqueued after the free.
      order_.collect(want.lane, 0);
      const auto place =
          best_place(want, patience::any_fence, shelf::frontier, blocks_.shelf_count() - 1);
      if (const block_id id = claim(place, want)) return id;
      if (!make_room(want.size, place, lock)) return no_block;
    }
    // The lock may have been released, so anything may have changed.
    if (const block_id id = take_ready(want)) return id;
  }
}

/// What comes before growing.
block_id pool_state::take_from_other_streams(const request& want) {
  if (const block_id id = take_over_for_a_turn(want)) return id;
  if (const block_id id = take_another_streams_hole(want)) return id;
  // A fence is worth making if the request could then be met, or the growth be notably smaller.
  const bool could_fit = stats_.held_bytes - live_bytes_ >= want.size;
  const bool others = order_.collect(want.lane, could_fit ? 0 : want.size / 8);
  if (could_fit && (others || want.alignment != block_alignment_)) {
    if (const block_id id = take_behind_early_fence(want)) return id;
  }
  if (!others || !growth_is_wasteful(want.size)) return no_block;
  if (!could_fit) order_.collect(want.lane, 0);
  return take_behind_any_fence(want);
}

/// Streams may take turns with a working set that is too large to hold twice. One that begins its
/// turn then takes over all that the last has left, so that its blocks land as on a single stream.
/// A small request is no sign of a turn, and is not worth the wait.
block_id pool_state::take_over_for_a_turn(const request& want) {
  const std::size_t last_turn = recent_peak_bytes_ - live_bytes_;
  if (want.size <= growth_rules::small_request || last_turn <= allowed_waste(peak_live_bytes()) ||
      order_.host_writes())
    return no_block;
  earlier_peak_bytes_ = peak_live_bytes();
  recent_peak_bytes_ = live_bytes_;
  return order_.take_over(want.lane, last_turn / 2) ? take_ready(want) : no_block;
}

/// The quick way, which does not look at every free block.
block_id pool_state::take_another_streams_hole(const request& want) {
  for (;;) {
    const auto [made_idle, hole] = order_.collect_a_hole(want.lane, want.size);
    if (hole != no_block && want.alignment == block_alignment_) {
      const std::size_t begin = blocks_[hole].offset;
      return claim(run{hole, blocks_[hole].segment, {begin, begin + want.size}}, want);
    }
    if (!made_idle) return no_block;
    if (const block_id id = take_ready(want)) return id;
  }
}

block_id pool_state::take_behind_early_fence(const request& want) {
  if (const block_id id = take_ready(want)) return id;
  return claim(best_place(want, patience_before_growth(), shelf::parked, blocks_.shelf_count() - 1),
               want);
}

/// Growing spares a stream the wait behind another's unrelated work, but that is not worth any
/// amount of memory.
bool pool_state::growth_is_wasteful(std::size_t size) const {
  const std::size_t needed = std::max(peak_live_bytes(), live_bytes_ + size);
  return stats_.held_bytes + size > needed + allowed_waste(needed) && !order_.host_writes();
}

block_id pool_state::take_behind_any_fence(const request& want) {
  const auto held = best_place(want, patience::any_fence, shelf::parked, blocks_.shelf_count() - 1);
  if (const block_id id = claim(held, want)) return id;
  return grow(want, patience::any_fence);
}

/// The host can enqueue copies faster than a device runs them. Without this, a loop over pinned
/// memory would take more of it in every round.
bool pool_state::wait_for_backlog(const request& want, guard& lock) {
  if (!order_.host_writes() || device_.capturing()) return false;
  return wait_unlocked(order_.backlog(want.lane, std::max(least_backlog, 2 * peak_live_bytes())),
                       lock);
}

block_id pool_state::grow(const request& want, patience limit) {
  if (backing_.budget_left() != 0 && &account() == &device_.account()) device_.reconcile();
  if (!backing_.paged()) return start_segment(want, want.size, want.segment);
  const auto vacant_place = [&] { return best_place(want, limit, shelf::frontier, shelf::vacant); };
  auto place = vacant_place();
  if (!place && backing_.has_room(backing_.missing_bytes(place, want.size)) &&
      backing_.add_range(want.size, want.alignment)) {
    place = vacant_place();
  }
  return claim(place, want);
}

/// Puts the block at the start of a new segment of `segment_bytes` or, as `how` allows, more.
block_id pool_state::start_segment(const request& want, std::size_t segment_bytes, sizing how) {
  blocks_.reserve(3);
  const block_id added = backing_.add_segment(segment_bytes, want.alignment, how);
  if (added == no_block) return no_block;
  if (want.lane != no_lane) order_.assign_if_alone(added, want.lane);
  return blocks_.carve(added, {0, want.size}, want.lane);
}

/// Puts the block at `place`, unless that takes more memory than there is or a wait on the host.
block_id pool_state::claim(const std::optional<run>& place, const request& want) {
  if (!place || !backing_.has_room(backing_.missing_bytes(place, want.size))) return no_block;
  if (!host_waits_at(place).empty()) return no_block;
  order_.order_after(*place, want.lane);
  blocks_.reserve(2);
  if (!backing_.commit(*place)) return no_block;
  return blocks_.carve(place->first, place->bytes, want.lane);
}

/// The start of the run that needs the least new memory, then the shortest one, among the runs that
/// have a block on the shelves from `first` to `last`.
std::optional<run> pool_state::best_place(const request& want, patience limit, shelf_id first,
                                          shelf_id last) const {
  const auto admits = [&](const block& each) {
    return each.shelf >= std::min(first, shelf::parked) && order_.admits(each, want.lane, limit);
  };
  std::optional<run> best;
  std::tuple<std::size_t, bool, std::size_t> best_cost;
  for_each_run(blocks_, first, last, admits, [&](const run& free) {
    const std::size_t begin = blocks_.aligned_offset(free.first, want.alignment);
    if (begin + want.size > free.bytes.end) return;
    const run place{free.first, free.segment, {begin, begin + want.size}};
    const block_id frontier = blocks_.segments()[free.segment].frontier;
    const bool at_the_end = frontier != no_block && free.bytes.end >= blocks_[frontier].offset;
    const std::tuple cost{backing_.missing_bytes(place, want.size), at_the_end, free.bytes.size()};
    if (!best || cost < best_cost) std::tie(best, best_cost) = std::pair(place, cost);
  });
  return best;
}

/// A stream can wait for a fence at no cost to the host. Memory that the host writes has no such
/// way.
patience pool_state::patience_before_growth() const {
  return order_.host_writes() ? patience::none : patience::early_fences;
}

std::vector<event> pool_state::host_waits_at(const std::optional<run>& place) const {
  std::vector<event> waits;
  if (!place || !order_.host_writes()) return waits;
  for_each_block(blocks_, *place, [&](block_id id) { order_.list_waits(blocks_[id], waits); });
  return waits;
}

}  // namespace weir::detail
