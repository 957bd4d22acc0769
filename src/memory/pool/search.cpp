#include "memory/pool/search.hpp"

#include <tuple>

#include "memory/pool/back_pressure.hpp"
#include "memory/pool/reclaim.hpp"

namespace weir::detail {
namespace {

/// Runs are looked for around this many blocks of each shelf, on either side of the request's size.
/// That finds all of a usual pool's, and keeps the time bounded in a crowded one.
constexpr std::size_t seeds_on_each_side = 8;

}  // namespace

block_id search::find(placement how) {
  if (how != placement::usual) want_.growth = growth_policy::movable;
  order_.pay_for_looking(want_.size);
  attempt last = again;
  while (last.start_again) {
    refused_bytes_ = SIZE_MAX;
    last = how == placement::planned ? place_as_planned() : try_each_step();
    // What another thread has in transit may be just what is missing.
    if (!last && pool_.under_way.await_any(lock_)) last = again;
  }
  return last.block;
}

search::attempt search::try_each_step() {
  // A stream may stall on another one, and the pool cannot know. So these add no dependency.
  if (const attempt done = take_ready()) return done;
  if (const attempt done = take_block_behind_programs_waits()) return done;
  if (const attempt done = take_finished()) return done;
  if (const attempt done = take_run_without_a_wait()) return done;
  if (const attempt done = wait_for_backlog()) return done;
  if (const attempt done = grow_below_the_limit()) return done;
  // The request would fail without these.
  if (const attempt done = take_behind_waits()) return done;
  return make_room();
}

search::attempt search::take_ready() {
  return found(want_.alignment == source_.rules().block_alignment
                   ? blocks_.take(want_.size, want_.stream)
                   : blocks_.take_aligned(want_.size, want_.alignment, want_.stream));
}

/// Streams that take turns mostly end here, without a driver call.
search::attempt search::take_block_behind_programs_waits() {
  if (want_.alignment != source_.rules().block_alignment) return {};
  const auto rank = [&](block_id id) { return std::pair(blocks_[id].is_spare, blocks_[id].size); };
  block_id best = no_block;
  order_.streams().for_each([&](stream_id other) {
    for (const shelf_id on : {other, shelf::parked_by(other)}) {
      if (on == want_.stream) continue;
      const block_id fit = blocks_.best_on(on, want_.size);
      if (fit == no_block || (best != no_block && rank(fit) >= rank(best))) continue;
      if (order_.admits(fit, want_.stream, wait_policy::none) &&
          !source_.keeps_whole(whole_block(blocks_, fit), want_.size))
        best = fit;
    }
  });
  if (best == no_block) return {};
  const std::size_t begin = blocks_[best].offset;
  return claim({best, blocks_[best].segment, {begin, begin + want_.size}});
}

search::attempt search::take_finished() {
  order_.collect(want_.stream, lock_);
  return take_ready();
}

search::attempt search::take_run_without_a_wait() {
  const std::optional<run> place = best_place(free_seeds(), wait_policy::none, false);
  if (!place) return {};
  // The next such request then needs no search, and in a repeated frame it lands here again.
  const offset_allocator::segment& home = blocks_.segments()[place->segment];
  if (blocks_[place->first].size == home.size && want_.size < home.smallest_request) {
    blocks_.open_segment(place->segment, growth_rules::small_request + 1);
  }
  return claim(*place);
}

search::attempt search::wait_for_backlog() {
  if (order_.rule() != reuse_rule::once_finished || want_.stream == no_stream ||
      std::exchange(waited_for_backlog_, true))
    return {};
  return hold_back_the_host(pool_, want_.stream, lock_) ? again : attempt{};
}

search::attempt search::grow_below_the_limit() {
  if (!std::exchange(reconciled_, true) && source_.budget_left() != 0 &&
      source_.traits().account == &pool_.device.account()) {
    lock_.without([&] { pool_.device.reconcile(); });
    if (const attempt done = take_ready()) return done;
  }
  if (want_.stream != no_stream && want_.size <= source_.room() &&
      !std::exchange(reviewed_, true)) {
    const std::size_t surplus = source_.review(want_);
    if (surplus != 0 && reclaimer(pool_, lock_).return_passed_over(surplus, want_.stream))
      return again;
  }
  return use(best_place(vacant_seeds(), wait_policy::none, true), wait_policy::none);
}

search::attempt search::take_behind_waits() {
  const std::optional<run> place = best_of_all_places();
  return place ? use(place, wait_policy::any) : attempt{};
}

search::attempt search::make_room() {
  if (pool_.device.capturing()) return {};
  const std::size_t padding = want_.alignment - source_.rules().block_alignment;
  const gap_map& gaps = reclaimer(pool_, lock_).survey(want_.size + padding);
  if (const attempt done = take_ready()) return done;

  std::optional<run> place = best_of_all_places();
  if (place && gaps.allows(place->segment, place->bytes)) return make_room_for(place);
  const std::optional<gap_map::spot> spot = gaps.find(want_.size + padding);
  if (!spot) {
    // A new segment is aligned without padding.
    const bool fits_afresh = !place && source_.missing_bytes(place, want_.size) <= gaps.room();
    return fits_afresh ? make_room_for(std::nullopt) : attempt{};
  }
  if (spot->fresh_bytes != 0) return make_room_for(std::nullopt);
  place = pool_.gaps->blocks_of(spot->place);
  const std::uintptr_t address = blocks_.segments()[place->segment].address;
  const std::size_t begin = round_up(address + place->bytes.begin, want_.alignment) - address;
  place->bytes = {begin, begin + want_.size};
  return make_room_for(place);
}

search::attempt search::place_as_planned() {
  if (pool_.device.capturing()) refuse_planning_in_capture(pool_.device);
  const gap_map& gaps = reclaimer(pool_, lock_).survey(want_.size);
  const std::optional<gap_map::spot> spot = gaps.find(want_.size);
  if (!spot) return {};
  if (spot->fresh_bytes == 0) return make_room_for(pool_.gaps->blocks_of(spot->place));
  // An empty segment of just the planned size is as good as a new one.
  if (std::optional<gap_map::gap> empty = gaps.empty_segment_of(spot->fresh_bytes)) {
    empty->bytes.end = want_.size;
    return make_room_for(pool_.gaps->blocks_of(*empty));
  }
  if (source_.room() >= spot->pinned_bytes) return make_room_for(std::nullopt);
  return reclaimer(pool_, lock_).make_room(spot->pinned_bytes, false) ? again : attempt{};
}

/// Puts the block at `place`, or else in new memory, after giving back what that takes.
search::attempt search::make_room_for(const std::optional<run>& place) {
  const auto admitted = [&](block_id id) {
    return order_.admits(id, want_.stream, wait_policy::any);
  };
  if (place && !all_blocks(blocks_, *place, admitted)) return {};
  const std::size_t missing = source_.missing_bytes(place, want_.size);
  if (const attempt done = use(place, wait_policy::any)) return done;
  return reclaimer(pool_, lock_, place).make_room(missing, missing >= refused_bytes_) ? again
                                                                                      : attempt{};
}

/// Puts the block at `place`, or else in new memory, if there is room for what that lacks.
search::attempt search::use(const std::optional<run>& place, wait_policy policy) {
  const std::size_t missing = source_.missing_bytes(place, want_.size);
  if (missing == 0) return claim(*place);
  if (pool_.under_way.await_growth(lock_)) return again;
  if (missing > source_.room() || missing >= refused_bytes_) return {};

  const std::size_t held = pool_.stats.held_bytes;
  const growth grown = source_.grow(want_, place, lock_);
  pool_.driver_refused = grown.outcome == growth::refused;
  if (grown.outcome == growth::refused) refused_bytes_ = missing;
  if (grown.outcome == growth::asked_for_more) want_.growth = growth_policy::exact;
  if (grown.outcome == growth::refused || grown.outcome == growth::no_room) return {};
  order_.pay_for_looking(excess(pool_.stats.held_bytes, held));

  const auto is_ready = [&](block_id id) {
    return blocks_[id].is_free() && order_.admits(id, want_.stream, policy);
  };
  if (!grown.place || !all_blocks(blocks_, *grown.place, is_ready)) return again;
  if (!place) order_.assign_if_alone(grown.place->first, want_.stream);
  return claim(*grown.place);
}

/// Puts the block in a run of free ones, behind whatever they wait for.
search::attempt search::claim(const run& place) {
  const bool is_ready = all_blocks(blocks_, place, [&](block_id id) {
    return order_.admits(id, want_.stream, wait_policy::none);
  });
  wait_list waits = order_.make_wait_list();
  if (!is_ready && order_.rule() == reuse_rule::once_finished) {
    if (pool_.device.capturing()) return {};
    order_.list_waits(place, waits);
    waits.block_host(lock_);
    return again;
  }
  const block_id id = order_.set_aside(place, want_.stream, waits);
  if (!is_ready) {
    const transit::scope claiming(pool_.under_way, transit::other);
    try {
      waits.enqueue_on(*order_.streams()[want_.stream].stream, lock_);
    } catch (...) {
      order_.put_back(id, waits);
      throw;
    }
  }
  blocks_.hand_out(id);
  return found(id);
}

/// It first takes from other streams' blocks the ends that were idle.
std::vector<block_id> search::free_seeds() {
  std::vector<block_id> seeds;
  order_.streams().for_each([&](stream_id id) {
    if (id != want_.stream) add_seeds(id, seeds);
  });
  for (const block_id id : seeds) blocks_.peel(id);
  seeds.clear();
  add_seeds(shelf::idle, seeds);
  order_.streams().for_each([&](stream_id id) {
    add_seeds(id, seeds);
    add_seeds(shelf::parked_by(id), seeds);
  });
  return seeds;
}

std::vector<block_id> search::vacant_seeds() const {
  std::vector<block_id> seeds;
  add_seeds(shelf::frontier, seeds);
  add_seeds(shelf::vacant, seeds);
  return seeds;
}

void search::add_seeds(shelf_id on, std::vector<block_id>& seeds) const {
  blocks_.list_near(on, want_.size, seeds_on_each_side, seeds);
  if (on == shelf::frontier) return;
  if (const block_id best = blocks_.best_hole(on, want_.size); best != no_block)
    seeds.push_back(best);
}

std::optional<run> search::best_of_all_places() {
  std::vector<block_id> seeds = free_seeds();
  add_seeds(shelf::frontier, seeds);
  add_seeds(shelf::vacant, seeds);
  return best_place(std::move(seeds), wait_policy::any, true);
}

/// The start of the run that needs the least new memory, and then of the shortest one. The end of a
/// range comes last.
std::optional<run> search::best_place(std::vector<block_id> seeds, wait_policy policy,
                                      bool may_grow) const {
  const auto admits = [&](block_id id) {
    return (may_grow || blocks_[id].is_free()) && order_.admits(id, want_.stream, policy);
  };
  std::optional<run> best;
  std::tuple<std::size_t, bool, std::size_t> best_cost;
  for_each_run(blocks_, std::move(seeds), admits, [&](const run& free) {
    const std::size_t begin = blocks_.aligned_offset(free.first, want_.alignment);
    if (begin + want_.size > free.bytes.end) return;
    if (policy == wait_policy::none && source_.keeps_whole(free, want_.size)) return;
    const run place{free.first, free.segment, {begin, begin + want_.size}};
    const block_id frontier = blocks_.segments()[free.segment].frontier;
    const bool at_the_end = frontier != no_block && free.bytes.end >= blocks_[frontier].offset;
    const std::tuple cost{source_.missing_bytes(place, want_.size), at_the_end, free.bytes.size()};
    if (!best || cost < best_cost) std::tie(best, best_cost) = std::pair(place, cost);
  });
  return best;
}

void refuse_planning_in_capture(const device_state& device) {
  throw error("cannot plan or make room on " + device.info().name +
              " while one of its streams is being captured into a graph");
}

}  // namespace weir::detail
