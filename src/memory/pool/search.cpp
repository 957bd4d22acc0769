#include "memory/pool/search.hpp"

#include <tuple>

#include "memory/pool/back_pressure.hpp"
#include "memory/pool/graph_places.hpp"
#include "memory/pool/reclaim.hpp"

namespace weir::detail {
namespace {

/// Runs are looked for around this many blocks of each shelf, on either side of the request's size.
/// That finds all of a usual pool's, and keeps the time bounded in a crowded one.
constexpr std::size_t seeds_on_each_side = 8;
/// A block that needs new memory anyway is stitched if that saves this part of the live peak.
constexpr std::size_t least_saving = 256;
/// Each stitched block leaves parts of pages, which busy streams cannot pass on to each other.
constexpr std::size_t least_pages_among_streams = 4;
/// The same goes for moves, which leave holes too. With less than this for each busy stream, they
/// scatter more than they gather.
constexpr std::size_t least_bytes_to_move_among_streams = 16 * mib;

}  // namespace

block_id search::find(placement how) {
  if (how != placement::usual) want_.growth = growth_policy::movable;
  want_.is_for_a_graph =
      want_.stream != no_stream && order_.streams()[want_.stream].graph != nullptr;
  may_stitch_ = pool_.stitches.suits(want_);
  if (!keeps_a_reserve()) blocks_.set_reserves(false);
  order_.pay_for_looking(want_.size);
  attempt last = again;
  while (last.start_again) {
    refused_bytes_ = SIZE_MAX;
    last = how == placement::planned ? place_as_planned() : try_each_step();
    // What another thread has in transit may be just what is missing.
    if (!last && pool_.under_way.await_any(lock_)) last = again;
    if (!last && give_up_views(wait_policy::any)) last = again;
  }
  return last.block;
}

/// The driver also refuses when it has run out of mappings. Each policy gets one try.
bool search::give_up_views(wait_policy policy) {
  bool& has_tried = policy == wait_policy::none ? gave_up_views_ : waited_for_views_;
  return was_refused_ && !want_.is_for_a_graph && !std::exchange(has_tried, true) &&
         pool_.stitches.give_up_views(policy, lock_);
}

// A frame's second run finds memory where the first one stitched, so it lands differently, and may
// need a little more. That memory is kept as a reserve, which is used only where the pool would
// otherwise grow. The third run then goes exactly as the second, and needs no new view.
bool search::keeps_a_reserve() const {
  return source_.stitches() && !order_.streams().several() && !source_.sets_a_peak(want_.size);
}

bool search::is_beside_a_capture() const {
  return pool_.device.capturing() || want_.is_for_a_graph;
}

search::attempt search::try_each_step() {
  if (const attempt done = take_from_the_graph()) return done;
  // A stream may stall on another one, and the pool cannot know. So these add no dependency.
  if (const attempt done = take_ready()) return done;
  if (const attempt done = take_block_behind_programs_waits()) return done;
  if (const attempt done = take_finished()) return done;
  if (const attempt done = take_run_without_a_wait()) return done;
  if (const attempt done = wait_for_backlog()) return done;
  if (const attempt done = stitch_without_a_wait()) return done;
  if (const attempt done = move_pages()) return done;
  if (const attempt done = take_from_the_reserve()) return done;
  if (const attempt done = grow_below_the_limit()) return done;
  // The request would fail without these.
  if (const attempt done = take_behind_waits()) return done;
  if (const attempt done = stitch_behind_waits()) return done;
  return make_room();
}

// A graph's own blocks come before all others, also where they must be extended or stitched.
search::attempt search::take_from_the_graph() {
  if (!want_.is_for_a_graph) return {};
  std::optional<graph_place> best = best_place_in_graph(pool_, want_);
  if (best && best->own_bytes == want_.size) return claim(best->place);
  order_.collect(no_stream, lock_);
  best = best_place_in_graph(pool_, want_);
  if (may_stitch_) {
    const stitcher::shortfall lacks = pool_.stitches.choose(want_, wait_policy::none);
    if (lacks.graphs_bytes >= (best ? best->own_bytes : 0) + source_.rules().page_bytes) {
      if (const attempt done = lacks.bytes == 0 ? stitch() : grow_for_stitching(lacks.bytes))
        return done;
    }
    best = best_place_in_graph(pool_, want_);  // choosing has peeled blocks
  }
  if (!best || best->own_bytes == 0) return {};
  if (source_.missing_bytes(best->place, want_.size) != 0 && reconcile()) return again;
  return use(best->place, wait_policy::none);
}

search::attempt search::take_ready() {
  if (want_.alignment == source_.rules().block_alignment)
    return found(blocks_.take(want_.size, want_.stream));
  if (source_.rules().one_block_each) return {};
  return found(blocks_.take_aligned(want_.size, want_.alignment, want_.stream));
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
  list_free_seeds();
  const std::optional<run> place = best_place(wait_policy::none, false);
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
      want_.is_for_a_graph || std::exchange(waited_for_backlog_, true))
    return {};
  return hold_back_the_host(pool_, want_.stream, lock_) ? again : attempt{};
}

search::attempt search::stitch_without_a_wait() {
  if (!may_stitch_) return {};
  const std::optional<run> place = best_place_to_grow();
  const std::size_t missing = source_.missing_bytes(place, want_.size);
  if (order_.streams().several() && missing <= source_.room() &&
      want_.size < least_pages_among_streams * source_.rules().page_bytes)
    return {};
  const std::size_t unstitched =
      std::max(missing, place ? blocks_.in_reserve(place->segment, place->bytes) : 0);
  if (source_.bytes_to_reuse(want_, unstitched) == 0) return {};
  const stitcher::shortfall lacks = pool_.stitches.choose(want_, wait_policy::none);
  const std::size_t page = source_.rules().page_bytes;
  const std::size_t saved =
      excess(round_up(unstitched, page), round_up(lacks.but_for_reserve, page));
  const bool is_worth_it = lacks.but_for_reserve == 0 || missing > source_.room() ||
                           saved > pool_.stats.peak_live_bytes / least_saving;
  if (saved == 0 || !is_worth_it) return {};
  return lacks.bytes == 0 ? stitch() : grow_for_stitching(lacks.bytes);
}

search::attempt search::stitch_behind_waits() {
  if (!may_stitch_) return {};
  const std::size_t lacking = pool_.stitches.choose(want_, wait_policy::any).bytes;
  if (lacking == 0) return stitch();
  return lacking < want_.size ? grow_for_stitching(lacking) : attempt{};
}

/// Takes the pieces that the stitcher has just chosen.
search::attempt search::stitch() {
  if (const std::optional<run> only = pool_.stitches.only_piece()) return claim(*only);
  if (!pool_.stitches.has_room() && !is_beside_a_capture() &&
      !std::exchange(made_room_for_a_view_, true)) {
    pool_.stitches.make_room(lock_);
    return again;
  }
  view_ = pool_.stitches.claim(want_, lock_);
  if (view_ != no_view) return found(source_.views()[view_].pieces.front());
  was_refused_ = true;
  may_stitch_ = give_up_views(wait_policy::none);
  return again;
}

/// Adds free pages anywhere.
search::attempt search::grow_for_stitching(std::size_t bytes) {
  if (makes_room_) return {};  // or it could take again just what has been given back
  if (reconcile() || pool_.under_way.await_growth(lock_)) return again;
  const std::size_t page = source_.rules().page_bytes;
  const request more{round_up(bytes, page), page, want_.stream, want_.growth, want_.is_for_a_graph};
  if (more.size > source_.room() || more.size >= refused_bytes_) return {};
  std::optional<run> place;
  const auto consider = [&](block_id id) {
    const std::size_t begin = blocks_[id].offset;
    if (blocks_[id].size >= more.size)
      place = run{id, blocks_[id].segment, {begin, begin + more.size}};
  };
  for (const offset_allocator::segment& each : blocks_.segments()) consider(each.frontier);
  consider(blocks_.best_hole(shelf::vacant, more.size));
  const growth::kind outcome = grow(more, place).outcome;
  return outcome == growth::refused || outcome == growth::no_room ? attempt{} : again;
}

bool search::is_small_beside_busy_streams() const {
  std::size_t others = 0;
  order_.streams().for_each([&](stream_id id) {
    if (id != want_.stream && order_.streams()[id].has_unfinished_frees()) ++others;
  });
  return others != 0 && source_.charged_bytes() <= (others + 1) * least_bytes_to_move_among_streams;
}

search::attempt search::move_pages() {
  if (!source_.rules().paged() || source_.traits().pages != page_kind::movable ||
      want_.stream == no_stream)
    return {};
  if (is_small_beside_busy_streams()) return {};
  // Where the best place keeps changing, the same pages could go to and fro for ever.
  if (moved_bytes_ > 2 * want_.size) return {};
  const std::optional<run> place = best_place_to_grow();
  const std::size_t bytes =
      place ? source_.bytes_to_reuse(want_, source_.missing_bytes(place, want_.size)) : 0;
  if (bytes == 0) return {};
  if (pool_.under_way.await_growth(lock_)) return again;
  reclaimer passed_over(pool_, lock_, place);
  if (const std::optional<run> from = passed_over.find_movable(bytes, want_.stream)) {
    moved_bytes_ += from->bytes.size();
    const growth::kind outcome = source_.move_pages(*from, *place, want_.stream, lock_);
    return outcome == growth::done ? again : attempt{};
  }
  // At the limit, a wait on the device may do, which does not hold the host.
  if (source_.missing_bytes(place, want_.size) > source_.room()) return {};
  const bool waited = !std::exchange(reviewed_, true) && passed_over.await_own_frees(want_.stream);
  return waited ? again : attempt{};
}

/// Before the pool grows, it learns once what others have taken.
search::attempt search::reconcile() {
  if (std::exchange(reconciled_, true) || source_.budget_left() == 0 ||
      source_.traits().account != &pool_.device.account())
    return {};
  lock_.without([&] { pool_.device.reconcile(); });
  return again;
}

search::attempt search::take_from_the_reserve() {
  if (!keeps_a_reserve()) return {};
  const std::optional<run> place = best_place_to_grow();
  return place && source_.missing_bytes(place, want_.size) == 0 ? claim(*place) : attempt{};
}

search::attempt search::grow_below_the_limit() {
  if (reconcile()) {
    if (const attempt done = take_ready()) return done;
  }
  if (want_.stream != no_stream && want_.size <= source_.room() &&
      !std::exchange(reviewed_, true)) {
    const std::size_t surplus = source_.review(want_);
    if (surplus != 0 && !want_.is_for_a_graph &&
        reclaimer(pool_, lock_).return_passed_over(surplus, want_.stream))
      return again;
  }
  return use(best_place_to_grow(), wait_policy::none);
}

search::attempt search::take_behind_waits() {
  const std::optional<run> place = best_of_all_places();
  return place ? use(place, wait_policy::any) : attempt{};
}

search::attempt search::make_room() {
  if (is_beside_a_capture()) return {};
  makes_room_ = true;
  const bool is_whole = source_.rules().one_block_each;
  const std::size_t padding = is_whole ? 0 : want_.alignment - source_.rules().block_alignment;
  const gap_map& gaps = reclaimer(pool_, lock_).survey(want_.size + padding);
  if (const attempt done = take_ready()) return done;

  std::optional<run> place = best_of_all_places();
  if (place && gaps.allows(place->segment, place->bytes)) return make_room_at(*place);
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
  if (is_whole && begin != 0) return make_room_for(std::nullopt);
  place->bytes = {begin, begin + want_.size};
  return make_room_at(*place);
}

/// As `make_room_for`, but it also exchanges large pages for small ones if all else is not enough.
search::attempt search::make_room_at(const run& place) {
  const auto blocks_there = [&]() -> std::optional<run> {
    const gap_map& gaps = pool_.gaps->current();
    if (!gaps.allows(place.segment, place.bytes)) return std::nullopt;
    run now = pool_.gaps->blocks_of(gaps.around(place.segment, place.bytes.begin));
    now.bytes = place.bytes;
    return now;
  };
  if (const attempt done = make_room_for(place)) return done;
  const std::optional<run> now = blocks_there();
  return now && reclaimer(pool_, lock_).return_page_across(*now) ? again : attempt{};
}

search::attempt search::place_as_planned() {
  if (is_beside_a_capture()) refuse_planning_in_capture(pool_.device);
  const gap_map& gaps = reclaimer(pool_, lock_).survey(want_.size);
  const std::optional<gap_map::spot> spot = gaps.find(want_.size);
  if (!spot) return {};
  if (spot->fresh_bytes == 0) {
    const run place = pool_.gaps->blocks_of(spot->place);
    return reclaimer(pool_, lock_).return_page_across(place) ? again : make_room_for(place);
  }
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

  const growth grown = grow(want_, place);
  if (grown.outcome == growth::refused || grown.outcome == growth::no_room) return {};

  const auto is_ready = [&](block_id id) {
    return blocks_[id].is_free() && order_.admits(id, want_.stream, policy);
  };
  if (!grown.place || !all_blocks(blocks_, *grown.place, is_ready)) return again;
  if (!place) order_.assign_if_alone(grown.place->first, want_.stream);
  return claim(*grown.place);
}

growth search::grow(const request& want, const std::optional<run>& place) {
  const std::size_t missing = source_.missing_bytes(place, want.size);
  const std::size_t held = pool_.stats.held_bytes;
  if (keeps_a_reserve()) blocks_.set_reserves(true);
  const growth grown = source_.grow(want, place, lock_);
  pool_.driver_refused = grown.outcome == growth::refused;
  was_refused_ |= pool_.driver_refused;
  if (pool_.driver_refused && give_up_views(wait_policy::none)) return {growth::done};
  if (pool_.driver_refused) refused_bytes_ = missing;
  if (grown.outcome == growth::asked_for_more) want_.growth = growth_policy::exact;
  order_.pay_for_looking(excess(pool_.stats.held_bytes, held));
  return grown;
}

/// Puts the block in a run of free ones, behind whatever they wait for.
search::attempt search::claim(run place) {
  if (source_.rules().one_block_each) place.bytes = {0, blocks_.segments()[place.segment].size};
  const bool is_ready = all_blocks(blocks_, place, [&](block_id id) {
    return order_.admits(id, want_.stream, wait_policy::none);
  });
  wait_list waits = order_.make_wait_list();
  if (!is_ready && order_.rule() == reuse_rule::once_finished) {
    if (is_beside_a_capture()) return {};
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
void search::list_free_seeds() {
  pool_.seeds.clear();
  order_.streams().for_each([&](stream_id id) {
    if (id != want_.stream) add_seeds(id);
  });
  for (const block_id id : pool_.seeds) blocks_.peel(id);
  pool_.seeds.clear();
  add_seeds(shelf::idle);
  order_.streams().for_each([&](stream_id id) {
    add_seeds(id);
    add_seeds(shelf::parked_by(id));
  });
}

void search::add_seeds(shelf_id on) {
  blocks_.list_near(on, want_.size, seeds_on_each_side, pool_.seeds);
  if (on == shelf::frontier) return;
  if (const block_id best = blocks_.best_hole(on, want_.size); best != no_block)
    pool_.seeds.push_back(best);
}

std::optional<run> search::best_of_all_places() {
  list_free_seeds();
  add_seeds(shelf::frontier);
  add_seeds(shelf::vacant);
  return best_place(wait_policy::any, true);
}

std::optional<run> search::best_place_to_grow() {
  // What is still vacant beside pages that have been moved may be too small to be a seed.
  moved_bytes_ != 0 ? list_free_seeds() : pool_.seeds.clear();
  add_seeds(shelf::frontier);
  add_seeds(shelf::vacant);
  return best_place(wait_policy::none, true);
}

/// Of the runs around the seeds, the start of the one that needs the least new memory, and then of
/// the shortest one. The end of a range comes last.
std::optional<run> search::best_place(wait_policy policy, bool may_grow) {
  const auto admits = [&](block_id id) {
    return (may_grow || blocks_[id].is_free()) && order_.admits(id, want_.stream, policy);
  };
  std::optional<run> best;
  std::tuple<std::size_t, bool, std::size_t> best_cost;
  for_each_run(blocks_, pool_.seeds, admits, [&](const run& free) {
    const std::size_t begin = blocks_.aligned_offset(free.first, want_.alignment);
    if (begin + want_.size > free.bytes.end) return;
    if (source_.rules().one_block_each && begin != 0) return;
    const bool may_pass_over = policy == wait_policy::none || source_.rules().one_block_each;
    if (may_pass_over && source_.keeps_whole(free, want_.size)) return;
    const run place{free.first, free.segment, {begin, begin + want_.size}};
    if (!may_grow && blocks_.in_reserve(place.segment, place.bytes) != 0) return;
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
