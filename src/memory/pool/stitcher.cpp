#include "memory/pool/stitcher.hpp"

#include <algorithm>
#include <tuple>

#include "core/invariant.hpp"
#include "os/host_pages.hpp"

namespace weir::detail {
namespace {

/// Stretches to look at on each shelf, beyond those that a block could need.
constexpr std::size_t more_choices = 8;

// The cache's bounds. Old views go once it is half full.
constexpr std::size_t most_views = 4096;
constexpr std::int64_t most_pages = 65'536;
constexpr std::size_t addresses_for_each_held_byte = 64;

}  // namespace

bool stitcher::suits(const request& want) const {
  const std::size_t page = source_.rules().page_bytes;
  return source_.stitches() && want.stream != no_stream && want.size > page &&
         want.alignment <= page;
}

void stitcher::list_candidates(const request& want, wait_policy policy) {
  const std::size_t page = source_.rules().page_bytes;
  const auto add_seeds = [&](shelf_id on) {
    blocks_.list_largest(on, want.size / page + more_choices, seeds_, page / 2);
  };
  seeds_.clear();
  order_.streams().for_each([&](stream_id id) {
    if (id != want.stream) add_seeds(id);
  });
  for (const block_id id : seeds_) blocks_.peel(id);
  seeds_.clear();
  add_seeds(shelf::idle);
  order_.streams().for_each([&](stream_id id) {
    add_seeds(id);
    add_seeds(shelf::parked_by(id));
  });

  candidates_.clear();
  const auto add_runs = [&](std::span<block_id> seeds, bool is_graphs) {
    const auto admits = [&](block_id id) {
      return blocks_[id].is_free() && order_.is_graphs(id, want.stream) == is_graphs &&
             order_.admits(id, want.stream, policy);
    };
    for_each_run(blocks_, seeds, admits, [&](const run& free) {
      const extent pages = source_.pages()[free.segment].within(free.bytes);
      if (pages.begin > pages.end) return;  // it lies inside one page
      const extent rest{pages.begin, free.bytes.end};
      const block& frontier = blocks_[blocks_.segments()[free.segment].frontier];
      candidates_.push_back({free, pages, !is_graphs && rest.end == frontier.offset,
                             rest.size() - blocks_.in_reserve(free.segment, rest), is_graphs});
    });
  };
  add_runs(seeds_, false);
  if (!want.is_for_a_graph) return;
  std::vector<block_id> own = order_.list_graphs(want.stream);
  add_runs(own, true);
}

void stitcher::add_piece(const candidate& from, extent bytes) {
  pieces_.push_back({from.free.first, from.free.segment, bytes});
  const extent pages = source_.pages()[from.free.segment].around(bytes);
  pages_.push_back({from.free.segment, pages.begin, pages.end});
}

// Only the first piece may begin inside a page, so it is the stretch that gains most by that. Then
// come the largest, for few pieces, until one can end the block. Those at the end of a range are
// kept for as long as possible, since growing extends them. A graph's own come before all others.
stitcher::shortfall stitcher::choose(const request& want, wait_policy policy) {
  list_candidates(want, policy);
  const auto rank = [](const candidate& each) {
    return std::tuple(!each.is_graphs, each.at_the_end,
                      each.at_the_end ? 0 : SIZE_MAX - each.pages.size(), each.free.segment,
                      each.pages.begin);
  };
  std::sort(candidates_.begin(), candidates_.end(),
            [&](const candidate& a, const candidate& b) { return rank(a) < rank(b); });
  const auto head = [](const candidate& each) {
    return std::pair(each.is_graphs,
                     each.at_the_end ? 0 : each.pages.begin - each.free.bytes.begin);
  };
  const auto first =
      std::max_element(candidates_.begin(), candidates_.end(),
                       [&](const candidate& a, const candidate& b) { return head(a) < head(b); });
  if (first != candidates_.end()) std::rotate(candidates_.begin(), first, first + 1);

  pieces_.clear();
  pages_.clear();
  std::size_t left = want.size;
  std::size_t from_reserve = 0;
  std::size_t from_graph = 0;
  for (auto next = candidates_.begin(); next != candidates_.end() && left != 0; ++next) {
    const candidate* const last =
        pieces_.empty() ? nullptr : best_end({next, candidates_.end()}, left);
    const candidate& from = last != nullptr ? *last : *next;
    const std::size_t begin =
        pieces_.empty() ? round_up(from.free.bytes.begin, want.alignment) : from.pages.begin;
    const extent bytes{begin, std::min(last != nullptr ? SIZE_MAX : from.pages.end, begin + left)};
    if (bytes.size() == 0) continue;
    add_piece(from, bytes);
    left -= bytes.size();
    from_reserve += blocks_.in_reserve(pieces_.back().segment, bytes);
    from_graph += from.is_graphs ? bytes.size() : 0;
  }
  return {left, left + from_reserve, from_graph};
}

/// Null if none reaches that far.
const stitcher::candidate* stitcher::best_end(std::span<const candidate> among, std::size_t bytes) {
  const candidate* best = nullptr;
  for (const candidate& each : among) {
    if (each.reach < bytes || each.is_graphs != among.front().is_graphs) continue;
    if (best == nullptr || (!each.at_the_end && each.reach < best->reach)) best = &each;
  }
  return best;
}

view_cache::bounds stitcher::bounds(std::size_t eighths) const {
  const std::size_t held = std::min(source_.charged_bytes(), max_bytes / 64);
  const std::size_t addresses =
      std::min(held * addresses_for_each_held_byte, address_limit_bytes() / 8);
  const std::int64_t own = as_signed(source_.views().mapped_pages());
  const std::size_t pages =
      at_least_zero(own + std::min(most_pages - own, source_.device().spare_mappings()));
  return {most_views / 8 * eighths, addresses / 8 * eighths, pages / 8 * eighths};
}

bool stitcher::has_room() const {
  return source_.views().find(pages_) != no_view || source_.views().is_within(bounds(4));
}

void stitcher::make_room(may_unlock lock) {
  shrink_to(bounds(3), wait_policy::none, lock);
}

bool stitcher::give_up_views(wait_policy policy, may_unlock lock) {
  bool any = false;
  source_.views().for_each([&](const stitched_view& each) { any |= each.is_spare(); });
  return any && !source_.device().capturing() && shrink_to({}, policy, lock);
}

bool stitcher::shrink_to(const view_cache::bounds& most, wait_policy policy, may_unlock lock) {
  const stream_table& streams = order_.streams();
  if (marked_at_ == unused_through_ || policy == wait_policy::any) {
    mark_.clear();
    streams.for_each([&](stream_id id) {
      if (streams[id].graph == nullptr)
        mark_.push_back({id, streams[id].stream->id(), streams[id].last_free});
    });
    marked_at_ = source_.views().clock();
  }
  const std::uint64_t marked_at = marked_at_;
  wait_list unfinished = order_.make_wait_list();
  for (const progress& each : mark_) {
    // A stream that the pool has forgotten was done.
    if (streams[each.id].stream && streams[each.id].stream->id() == each.stream)
      unfinished.add(each.id, each.until);
  }
  bool has_passed = unfinished.block_host_for({}, lock);
  const auto can_pass = [&](const auto& each) { return streams[each.id].can_reach(each.until); };
  if (!has_passed && policy == wait_policy::any &&
      std::ranges::all_of(unfinished.all(), can_pass)) {
    unfinished.block_host(lock);
    has_passed = true;
  }
  if (has_passed) unused_through_ = std::max(unused_through_, marked_at);
  region_list gone = source_.views().take_oldest(unused_through_, most);
  if (gone.empty()) return false;
  // A view that is half unmapped still keeps its pages from going back to the driver.
  const transit::scope unmapping(under_way_, transit::other);
  source_.call_driver(lock, [&] { gone.clear(); });
  return true;
}

view_id stitcher::claim(const request& want, may_unlock lock) {
  view_id id = source_.views().find(pages_);
  const std::size_t begin = pieces_.front().bytes.begin - pages_.front().begin;
  const bool is_ready = std::all_of(pieces_.begin(), pieces_.end(), [&](const run& piece) {
    return all_blocks(blocks_, piece, [&](block_id each) {
      return order_.admits(each, want.stream, wait_policy::none);
    });
  });
  if (id == no_view && !source_.views().is_within(bounds(8))) return no_view;

  // Another thread may stitch while the lock is released.
  std::vector<block_id> taken = std::move(taken_);
  taken.clear();
  taken.reserve(pieces_.size());
  wait_list waits = order_.make_wait_list();
  const transit::scope claiming(under_way_, transit::other);
  try {
    for (const run& piece : pieces_) taken.push_back(order_.set_aside(piece, want.stream, waits));
    if (id == no_view) id = map_view(std::vector(pages_), lock);
    if (id != no_view) source_.views().occupy(id, taken, {begin, begin + want.size});
    if (id != no_view && !is_ready) waits.enqueue_on(*order_.streams()[want.stream].stream, lock);
  } catch (...) {
    if (id != no_view) source_.views().vacate(id);
    for (const block_id piece : taken) order_.put_back(piece, waits);
    throw;
  }
  for (const block_id piece : taken)
    id != no_view ? blocks_.hand_out(piece) : order_.put_back(piece, waits);
  taken_ = std::move(taken);
  if (id != no_view && want.is_for_a_graph)
    source_.views()[id].graph = order_.streams()[want.stream].graph->weak_from_this();
  return id;
}

view_id stitcher::map_view(const std::vector<page_run>& pages, may_unlock lock) {
  std::vector<range_part> parts;
  std::size_t page_count = 0;
  for (const auto& [segment, begin, end] : pages) {
    parts.push_back({blocks_.segments()[segment].memory, {begin, end}});
    page_count += source_.pages()[segment].count({begin, end});
  }
  std::unique_ptr<region> made;
  source_.call_driver(lock, [&] { made = parts.front().range->device().stitch(parts); });
  try {
    return made ? source_.views().add(pages, page_count, made) : no_view;
  } catch (const std::bad_alloc&) {
    source_.call_driver(lock, [&] { made.reset(); });
    throw;
  }
}

void stitcher::check() const {
  source_.views().for_each([&](const stitched_view& view) {
    std::size_t bytes = 0;
    for (std::size_t i = 0; i < view.pieces.size(); ++i) {
      const block& piece = blocks_[view.pieces[i]];
      const extent pages = source_.pages()[piece.segment].around(piece.bytes());
      require(!piece.is_free() && piece.has_memory(), "the pieces of a stitched block are taken");
      require(view.pages[i] == page_run{piece.segment, pages.begin, pages.end},
              "a view has the pages under its pieces");
      bytes += piece.size;
    }
    require(bytes == 0 || bytes == view.block.size(), "a stitched block is as large as its pieces");
  });
}

}  // namespace weir::detail
