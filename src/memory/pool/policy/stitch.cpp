// A block of free pages, wherever they lie, which are mapped once more in a view. They keep their
// first addresses too, so nothing is unmapped and nobody waits.
//
// The pieces are ordinary live blocks at those first addresses, so the rest of the pool need not
// know of it. The pool stitches only in place of growth: at every miss, it would map thousands of
// pages in each frame whose shapes vary.
//
// In a loop's first round the pool is still growing. The second starts with all that memory, places
// blocks differently, and may grow a little. That is kept as a *reserve*, which is used only in
// place of growth, so the third round goes exactly as the second.
//
// `cpu` moves pages instead, since a private mapping cannot be aliased and a shared one would be
// shared across a `fork`.

#include <algorithm>
#include <tuple>

#include "memory/pool/policy/rules.hpp"
#include "os/host_pages.hpp"

namespace weir::detail::policy {
namespace {

using candidate = scratch::candidate;

struct shortfall {
  std::size_t bytes;
  std::size_t but_for_reserve;
  std::size_t graphs_bytes;  ///< Of the pieces: what the asker's graph has already.
};

bool may_stitch(const inquiry& q) {
  const std::size_t page = q.pool.rules.page_bytes;
  return q.pool.rules.stitches && q.want.stream != no_stream && q.want.size > page &&
         q.want.alignment <= page && !q.tried.stitching_was_refused;
}

/// A block keeps out of the zones of larger ones, whose pages it would pin, unless it must not.
zone first_zone(const inquiry& q) {
  return q.tried.has_surveyed ? zone::large : q.in();
}

/// As many as the block could need, and some more to choose from.
void add_largest_seeds(const inquiry& q, shelf_id on) {
  const std::size_t page = q.pool.rules.page_bytes;
  q.pool.blocks.list_largest(on, q.want.size / page + seeds_on_each_side, q.notes.seeds, page / 2,
                             first_zone(q));
}

void add_candidates(const inquiry& q, wait_policy policy, bool is_graphs) {
  const offset_allocator& blocks = q.pool.blocks;
  const auto admits = [&](block_id id) {
    return blocks[id].is_free() && (is_graphs || blocks[id].in >= first_zone(q)) &&
           (q.graph() != nullptr && q.pool.order.graph_of(id) == q.graph()) == is_graphs &&
           q.pool.order.admits(id, q.want.stream, policy);
  };
  for_each_run(blocks, q.notes.seeds, admits, [&](run free) {
    // A reserve stands for growth, and a block makes only its own zone grow.
    const offset_allocator::segment& home = blocks.segments()[free.segment];
    const bool is_own = home.in == q.in();
    if (!is_own && !is_graphs && policy == wait_policy::none)
      free.bytes.end = std::min(free.bytes.end, home.reserve_from);
    if (free.bytes.size() == 0) return;
    const extent pages = q.pool.pages.within(free).bytes;
    if (pages.begin > pages.end) return;  // it lies inside one page
    // What is left of a page there would go to small blocks, which would then pin it.
    const bool only_whole =
        !is_own && !is_graphs && home.in == zone::small && !q.tried.has_surveyed;
    if (only_whole) free.bytes = pages;
    const extent rest{pages.begin, free.bytes.end};
    const bool at_the_end = is_own && !is_graphs && rest.end == blocks[home.frontier].offset;
    const std::size_t reach = only_whole ? 0 : rest.size() - blocks.in_reserve(free.segment, rest);
    q.notes.candidates.push_back({free, pages, at_the_end, reach, is_graphs, only_whole});
  });
}

/// Null if none reaches that far.
const candidate* best_end(std::span<const candidate> among, std::size_t bytes) {
  const candidate* best = nullptr;
  for (const candidate& each : among) {
    if (each.reach < bytes || each.is_graphs != among.front().is_graphs) continue;
    if (best == nullptr || (!each.at_the_end && each.reach < best->reach)) best = &each;
  }
  return best;
}

// Only the first piece may begin inside a page, so it is the stretch that gains most by that. Then
// come the largest, for few pieces, until one can end the block. Those at the end of a range are
// kept for as long as possible, since growing extends them. A graph's own come before all others.
// The choice depends only on what is free, so a frame that repeats makes the same one.
void put_in_order(std::vector<candidate>& candidates) {
  std::ranges::sort(candidates, {}, [](const candidate& each) {
    return std::tuple(!each.is_graphs, each.at_the_end,
                      each.at_the_end ? 0 : SIZE_MAX - each.pages.size(), each.free.segment,
                      each.pages.begin);
  });
  const auto first = std::ranges::max_element(candidates, {}, [](const candidate& each) {
    return std::pair(each.is_graphs,
                     each.at_the_end ? 0 : each.pages.begin - each.free.bytes.begin);
  });
  if (first != candidates.end()) std::rotate(candidates.begin(), first, first + 1);
}

shortfall choose_pieces(const inquiry& q, wait_policy policy) {
  std::vector<candidate>& candidates = q.notes.candidates;
  candidates.clear();
  list_free_shelves(q, add_largest_seeds);
  add_candidates(q, policy, false);
  if (q.graph() != nullptr) {
    q.notes.seeds.clear();
    for (const stream_id lane : lanes_of(q)) add_largest_seeds(q, shelf::parked_by(lane));
    add_candidates(q, policy, true);
  }
  put_in_order(candidates);

  std::vector<run>& pieces = q.out.places;
  const std::size_t alignment = is_whole_pages(q.pool, q.want.size) && !q.tried.has_surveyed
                                    ? q.pool.rules.page_bytes
                                    : q.want.alignment;
  std::size_t left = q.want.size;
  std::size_t from_reserve = 0;
  std::size_t from_graph = 0;
  for (auto next = candidates.begin(); next != candidates.end() && left != 0; ++next) {
    const candidate* const last =
        pieces.empty() ? nullptr : best_end({next, candidates.end()}, left);
    const candidate& from = last != nullptr ? *last : *next;
    const std::size_t begin =
        pieces.empty() ? round_up(from.free.bytes.begin, alignment) : from.pages.begin;
    extent bytes{begin, std::min(last != nullptr ? SIZE_MAX : from.pages.end, begin + left)};
    if (from.only_whole) bytes.end = q.pool.pages.page_at(from.free.segment, bytes.end).begin;
    if (bytes.size() == 0) continue;
    pieces.push_back(from.free.with(bytes));
    left -= bytes.size();
    from_reserve += q.pool.blocks.in_reserve(from.free.segment, bytes);
    from_graph += from.is_graphs ? bytes.size() : 0;
  }
  return {left, left + from_reserve, from_graph};
}

view_cache::amounts view_bounds(const pool_core& pool, std::size_t eighths) {
  const std::size_t held = std::min(pool.charged_bytes(), max_bytes / 64);
  const std::size_t addresses =
      std::min(held * view_addresses_for_each_held_byte, address_limit_bytes() / 8);
  const std::int64_t own = as_signed(pool.views.total().pages);
  const std::size_t pages =
      at_least_zero(own + std::min(most_view_pages - own, pool.around.spare_mappings));
  return {most_views / 8 * eighths, addresses / 8 * eighths, pages / 8 * eighths};
}

/// Takes the pieces that have just been chosen.
proposal stitch(const inquiry& q) {
  const pool_core& pool = q.pool;
  if (q.out.places.size() == 1) return claim(q, q.out.places.front());
  if (proposal first = cut_a_page_under(q, q.out.places.front(), q.out.places.back())) return first;
  q.out.pages.clear();
  for (const run& each : q.out.places) q.out.pages.push_back(pool.pages.around(each));
  const view_id known = pool.views.find(q.out.pages);
  if (known != no_view || pool.views.total().is_within(view_bounds(pool, 4)))
    return plan{steps::claim{.view = known}};
  const bool is_full = !pool.views.total().is_within(view_bounds(pool, 8));
  if (!q.tried.has_dropped_views && !q.is_beside_a_capture()) {
    if (proposal found = shed_views(q, view_bounds(pool, 3), wait_policy::none, then::first_rule))
      return found;
  }
  return is_full ? std::nullopt : proposal(plan{steps::claim{}});
}

/// Adds free pages anywhere.
proposal grow_for_stitching(const inquiry& q, std::size_t bytes) {
  if (q.tried.makes_room) return std::nullopt;  // or it could take again what has been given back
  const offset_allocator& blocks = q.pool.blocks;
  const std::size_t page = q.pool.rules.page_bytes;
  const request more{round_up(bytes, page), page, q.want.stream, q.want.growth};
  std::optional<run> place;
  const auto consider = [&](block_id id) {
    if (blocks[id].size >= more.size && blocks[id].in == q.in())
      place = run{blocks[id].segment, {blocks[id].offset, blocks[id].offset + more.size}, id};
  };
  for (const offset_allocator::segment& each : blocks.segments()) consider(each.frontier);
  if (!place || !keeps_a_reserve(q.pool, q.want.size) || adds_addresses(q, *place))
    consider(blocks.best_hole(shelf::vacant, q.in(), more.size));
  q.out.places.clear();
  return grow(q, more, place, std::nullopt);
}

}  // namespace

proposal stitch_in_place_of_growth(const inquiry& q) {
  if (!may_stitch(q)) return std::nullopt;
  const pool_core& pool = q.pool;
  const std::size_t page = pool.rules.page_bytes;
  const std::optional<run> place = best_place_to_grow(q);
  const std::size_t missing = missing_bytes(pool, place, q.want.size);
  if (pool.streams.several() && missing <= pool.room() &&
      q.want.size < least_pages_among_streams * page)
    return std::nullopt;
  const std::size_t unstitched =
      std::max(missing, place ? pool.blocks.in_reserve(place->segment, place->bytes) : 0);
  if (bytes_to_reuse(q, unstitched) == 0) return std::nullopt;
  if (proposal first = peel_others(q, add_largest_seeds)) return first;
  const shortfall lacks = choose_pieces(q, wait_policy::none);
  const std::size_t saved =
      excess(round_up(unstitched, page), round_up(lacks.but_for_reserve, page));
  const bool is_worth_it = lacks.but_for_reserve == 0 || missing > pool.room() ||
                           saved > pool.stats.peak_live_bytes / least_saving;
  if (saved == 0 || !is_worth_it) return std::nullopt;
  return lacks.bytes == 0 ? stitch(q) : grow_for_stitching(q, lacks.bytes);
}

proposal stitch_behind_waits(const inquiry& q) {
  if (!may_stitch(q)) return std::nullopt;
  if (proposal first = peel_others(q, add_largest_seeds)) return first;
  const std::size_t lacking = choose_pieces(q, wait_policy::any).bytes;
  if (lacking == 0) return stitch(q);
  return lacking < q.want.size ? grow_for_stitching(q, lacking) : std::nullopt;
}

proposal stitch_in_any_zone(const inquiry& q) {
  return q.tried.has_surveyed && q.pool.has_zones && !q.is_beside_a_capture()
             ? stitch_behind_waits(q)
             : std::nullopt;
}

proposal stitch_in_graph(const inquiry& q, std::size_t own_bytes) {
  if (!may_stitch(q)) return std::nullopt;
  if (proposal first = peel_others(q, add_largest_seeds)) return first;
  const shortfall lacks = choose_pieces(q, wait_policy::none);
  proposal found;
  if (lacks.graphs_bytes >= own_bytes + q.pool.rules.page_bytes)
    found = lacks.bytes == 0 ? stitch(q) : grow_for_stitching(q, lacks.bytes);
  if (!found) q.out.places.clear();
  return found;
}

// Views that are retired already go first, and alone. Otherwise a stream that is always busy would
// keep them all for the sake of the newest.
proposal shed_views(const inquiry& q, view_cache::amounts most, wait_policy policy, then next) {
  const pool_core& pool = q.pool;
  if (pool.is_remapping || pool.around.is_capturing) return std::nullopt;
  std::vector<view_id>& ids = q.out.view_ids;
  pool.views.for_each([&](view_id id, const stitched_view& view) {
    const auto can_reach = [&](const mark& each) { return pool.streams.can_reach(each); };
    if (view.memory && view.pieces.empty() && std::ranges::all_of(view.users, can_reach))
      ids.push_back(id);
  });
  std::ranges::sort(ids, {}, [&](view_id id) {
    return std::pair(!pool.views[id].is_retired, pool.views[id].last_use);
  });
  const bool only_retired =
      policy == wait_policy::none && !ids.empty() && pool.views[ids.front()].is_retired;
  view_cache::amounts rest = pool.views.total();
  std::size_t count = 0;
  for (; count < ids.size(); rest.remove(pool.views[ids[count++]])) {
    if (!pool.views[ids[count]].is_retired && (only_retired || rest.is_within(most))) break;
  }
  ids.resize(count);
  return count == 0 ? std::nullopt : proposal(plan{steps::drop_views{policy}, next});
}

// The driver also refuses when it has run out of mappings, of which the whole machine has only so
// many.
proposal drop_views_after_a_refusal(const inquiry& q) {
  if (!q.tried.was_refused || q.tried.has_dropped_views_after_a_refusal || q.graph() != nullptr)
    return std::nullopt;
  return shed_views(q, {}, wait_policy::none, then::first_rule);
}

proposal wait_for_views_after_a_refusal(const inquiry& q) {
  if (!q.tried.was_refused || q.tried.has_waited_for_views || q.graph() != nullptr)
    return std::nullopt;
  return shed_views(q, {}, wait_policy::any, then::first_rule);
}

}  // namespace weir::detail::policy
