// Memory in pages, under ranges of addresses.
//
// Blocks are placed as if a range reached `growth_rules::range_bytes`, but its addresses are taken
// only as the memory gets there. A range that cannot grow any further is shortened to what it has,
// and the next request starts another.
//
// Where each page costs driver calls, pages grow with the pool. The last one of each growth has
// just what is left, so a limit is still used to the smallest page.

#include <algorithm>

#include <weir/error.hpp>

#include "memory/pool/backing.hpp"
#include "os/host_pages.hpp"

namespace weir::detail {
namespace {

/// Where pages are smaller than this, memory still comes and goes by this much if it can.
constexpr std::size_t growth_step = 2 * mib;
/// Addresses come and go by this much.
constexpr std::size_t address_step = 16 * mib;

class paged_backing final : public backing {
 public:
  explicit paged_backing(const setup& given) : backing(given), page_(given.rules.page_bytes) {}

  [[nodiscard]] std::size_t missing_bytes(const std::optional<run>& place,
                                          std::size_t size) const override {
    if (!place) return round_up(size, page_);
    std::size_t bytes = 0;
    for_each_block(blocks_, *place,
                   [&](block_id id) { bytes += missing_under(id, *place).size(); });
    return bytes;
  }

  growth grow(const request& want, const std::optional<run>& place, may_unlock lock) override {
    const transit::scope growing(under_way_, transit::growing);
    if (!place) return add_range(want, lock);
    if (lacks_addresses(*place)) return extend_range(place->segment, place->bytes.end, lock);
    return commit(want, *place, lock);
  }

  // A view costs its calls once, and a move costs them in every frame.
  [[nodiscard]] std::size_t bytes_to_reuse(const request& want,
                                           std::size_t missing) const override {
    const std::size_t peak = peak_with(want.size);
    const bool rising = sets_a_peak(want.size);
    std::size_t spare = std::max(peak / 25 * (rising ? 5 : 6), address_step);
    if (stitches()) spare = rising ? peak / 128 : 0;
    const std::size_t allowed =
        std::min(std::max(peak + spare, initial_bytes_), charged_bytes() + room());
    return std::min(missing, excess(charged_bytes() + missing, allowed));
  }

  growth::kind move_pages(const run& from, const run& place, stream_id asker,
                          may_unlock lock) override {
    const transit::scope growing(under_way_, transit::growing);
    if (lacks_addresses(place)) return extend_range(place.segment, place.bytes.end, lock).outcome;
    region& source = range_of(from.segment);
    region& target = range_of(place.segment);
    piece to = missing_pieces(place).front();
    to.pages.end = std::min({round_up(to.pages.end, growth_step), blocks_[to.id].end(),
                             target.reserved_bytes(), to.pages.begin + from.bytes.size()});
    const extent pages{from.bytes.end - to.pages.size(), from.bytes.end};

    blocks_.reserve(4);
    const block_id leaving = blocks_.set_aside(from.first, pages, asker);
    to.id = blocks_.expect_memory(to.id, to.pages);
    const auto undo = [&] {
      blocks_.vacate(to.id);
      blocks_.make_idle(leaving, asker);
      return growth::refused;
    };
    bool moved = false;
    try {
      take_away(source, pages, lock, [&] {
        moved = target.move_here(to.pages.begin, source, pages);
        residents()->add(moved ? target : source, moved ? to.pages : pages);
      });
    } catch (...) {
      if (!moved) undo();
      if (!moved) throw;  // else they will only not be kept resident
    }
    if (!moved) return undo();
    note_released(leaving);
    blocks_.vacate(leaving);
    note_held(to.id);
    blocks_.make_idle(to.id, asker);
    return growth::done;
  }

  [[nodiscard]] extent portion(const run& returnable, std::size_t bytes) const override {
    const extent all = returnable.bytes;
    const std::size_t wanted = round_up(std::min(bytes, all.size()), growth_step);
    return {pages_[returnable.segment].page_at(all.end - std::min(wanted, all.size())).begin,
            all.end};
  }

  // The work on a view with any of these pages came before their last free, and so is done too.
  void return_to_driver(block_id id, may_unlock lock) override {
    const segment_id segment = blocks_[id].segment;
    region& range = range_of(segment);
    const extent pages = blocks_[id].bytes();
    pages_.change(segment).isolate(pages);
    region_list stale = views().take_those_with({segment, pages.begin, pages.end});
    take_away(range, pages, lock, [&] {
      stale.clear();
      range.decommit(pages);
    });
    pages_.change(segment).remove(pages);
    note_released(id);
    blocks_.vacate(id);
    refund(pages.size());
  }

  void return_addresses(may_unlock lock) override {
    while (under_way_.await_growth(lock)) {
    }
    const transit::scope growing(under_way_, transit::growing);  // so that no frontier advances
    for (segment_id id = 0; id < blocks_.segments().size(); ++id) {
      if (blocks_.segments()[id].size == 0) continue;
      region& range = range_of(id);
      const std::size_t used = blocks_[blocks_.segments()[id].frontier].offset;
      if (used == 0) {
        auto gone = remove_region(id);
        observers_.note({pool_event::reshaped});
        lock.without([&] { gone.reset(); });
      } else if (const std::size_t kept = with_slack(used); kept < range.reserved_bytes()) {
        lock.without([&] { range.resize(kept); });
      }
    }
  }

  void put_to_sleep(const run& pages, may_unlock lock) override {
    region& range = range_of(pages.segment);
    sleeping_.add(pages);  // from now on, frees there are put off
    try {
      take_away(range, pages.bytes, lock, [&] { range.decommit(pages.bytes); });
    } catch (...) {
      sleeping_.remove(pages);
      throw;
    }
    stats_.held_bytes -= pages.bytes.size();
    refund(pages.bytes.size());
  }

  growth::kind wake(const run& pages, may_unlock lock) override {
    region& range = range_of(pages.segment);
    for (extent rest = pages.bytes; rest.size() != 0;) {
      const auto stretch = pages_[pages.segment].first_stretch(rest);
      const extent part = stretch.first;
      const growth::kind outcome = charge_for(part.size(), lock, [&] {
        return commit_all(range, {{no_block, part}}, stretch.second);
      });
      if (outcome != growth::done) return outcome;
      stats_.held_bytes += part.size();
      stats_.peak_held_bytes = std::max(stats_.peak_held_bytes, stats_.held_bytes);
      sleeping_.remove({no_block, pages.segment, part});
      rest.begin = part.end;
    }
    return growth::done;
  }

  region_list forget_sleeping(block_id id) override {
    const run pages = whole_block(blocks_, id);
    pages_.change(pages.segment).isolate(pages.bytes);
    region_list stale =
        views().take_those_with({pages.segment, pages.bytes.begin, pages.bytes.end});
    pages_.change(pages.segment).remove(pages.bytes);
    sleeping_.remove(pages);
    stats_.held_bytes += pages.bytes.size();
    note_released(id);
    blocks_.vacate(id);
    return stale;
  }

 private:
  /// Pages to commit under one vacant block.
  struct piece {
    block_id id;
    extent pages;
  };

  [[nodiscard]] region& range_of(segment_id id) const { return *blocks_.segments()[id].memory; }

  [[nodiscard]] bool lacks_addresses(const run& place) const {
    return round_up(place.bytes.end, page_) > range_of(place.segment).reserved_bytes();
  }

  /// A 96th of the pool, or up to six times that under a large block. A graph stitches only
  /// the pages that it has whole, so its own stay smaller.
  [[nodiscard]] std::size_t page_for(std::size_t new_bytes, bool is_for_a_graph) const {
    const std::size_t held = stats_.held_bytes + new_bytes;
    const std::size_t most = held / (is_for_a_graph ? 32 : 16);
    return stitches() ? rules().page_near(std::clamp(new_bytes / 8, held / 96, most)) : page_;
  }

  /// Where to stop committing, if the room allowed it. A block that may move out gets pages that
  /// end with it, so that moving it frees them.
  [[nodiscard]] std::size_t generous_end(extent needed, std::size_t page, growth_policy how) const {
    if (how == growth_policy::generous && stitches()) {
      needed.end = std::max(needed.end, needed.begin + rules().page_near(stats_.held_bytes / 128));
    } else if (how == growth_policy::exact || page != page_) {
      return needed.end;
    }
    return round_up(needed.end, growth_step);
  }

  /// Runs a driver call that takes the pages' memory, unless it throws.
  template <class Call>
  void take_away(region& range, extent pages, may_unlock lock, Call call) {
    call_driver(lock, [&] {
      residents()->remove(range, pages);
      try {
        call();
      } catch (const error&) {
        residents()->add(range, pages);
        throw;
      }
    });
  }

  [[nodiscard]] std::vector<piece> missing_pieces(const run& place) const {
    std::vector<piece> pieces;
    for_each_block(blocks_, place, [&](block_id id) {
      if (const extent pages = missing_under(id, place); pages.size() != 0)
        pieces.push_back({id, pages});
    });
    assert(!pieces.empty());
    return pieces;
  }

  [[nodiscard]] extent missing_under(block_id id, const run& place) const {
    if (!blocks_[id].is_vacant()) return {};
    return overlap_of(blocks_[id].bytes(),
                      {round_down(place.bytes.begin, page_), round_up(place.bytes.end, page_)});
  }

  [[nodiscard]] std::size_t with_slack(std::size_t bytes) const {
    return round_up(bytes + bytes / 8, std::max(page_, address_step));
  }

  /// Blocks never span two ranges, so each further one wastes some memory. Where ranges cannot
  /// grow, a pool that is no longer small therefore takes all that it may need at once. So does one
  /// whose placements are predicted.
  [[nodiscard]] std::size_t new_range_bytes(std::size_t least, growth_policy how) const {
    const std::size_t needed = with_slack(stats_.held_bytes + least);
    const bool at_once =
        !traits().ranges_grow && (needed > address_step || how == growth_policy::movable);
    const std::size_t share = round_down(address_limit_bytes() / 8, page_);
    return std::max(least, std::min({at_once ? SIZE_MAX : needed, rules().range_bytes(), share}));
  }

  growth add_range(const request& want, may_unlock lock) {
    const std::size_t least = round_up(want.size + excess(want.alignment, page_), page_);
    const std::size_t reach = std::max(least, rules().range_bytes());
    std::unique_ptr<region> made;
    for (std::size_t bytes = new_range_bytes(least, want.growth);;
         bytes = std::max(least, round_up(bytes / 2, page_))) {
      made = lock.without([&] { return device().reserve(bytes, reach); });
      if (made) break;
      if (bytes == least) return {growth::refused};
    }
    try {
      add_region(made, {.size = traits().ranges_grow ? reach : made->reserved_bytes()},
                 shelf::frontier);
    } catch (const std::bad_alloc&) {
      lock.without([&] { made.reset(); });
      throw;
    }
    observers_.note({pool_event::reshaped});
    return {growth::done};
  }

  growth extend_range(segment_id id, std::size_t needed, may_unlock lock) {
    region& range = range_of(id);
    const std::size_t least = round_up(needed, page_);
    const std::size_t wanted = std::min(with_slack(least), blocks_.segments()[id].size);
    lock.without([&] {
      range.resize(wanted);
      if (range.reserved_bytes() < least && least < wanted) range.resize(least);
    });
    if (range.reserved_bytes() < least) {
      blocks_.shorten_range(id, range.reserved_bytes());
      observers_.note({pool_event::reshaped});
    }
    return {growth::done};
  }

  growth commit(const request& want, const run& place, may_unlock lock) {
    std::vector<piece> pieces = missing_pieces(place);
    region& range = range_of(place.segment);
    const std::size_t least = missing_bytes(place, 0);
    const std::size_t page = page_for(least, want.is_for_a_graph);
    extent& last = pieces.back().pages;
    const std::size_t end = std::min({generous_end(last, page, want.growth),
                                      blocks_[pieces.back().id].end(), range.reserved_bytes()});
    const std::size_t more = std::min(end - last.end, round_down(excess(room(), least), page_));
    last.end += more;

    pages_.change(place.segment);  // so that undoing cannot fail
    blocks_.reserve(2 * pieces.size());
    for (piece& each : pieces) each.id = blocks_.expect_memory(each.id, each.pages);
    const auto undo = [&] {
      for (const piece& each : pieces) {
        pages_.change(place.segment).remove(each.pages);
        blocks_.vacate(each.id);
      }
    };
    growth::kind outcome = growth::refused;
    try {
      for (const piece& each : pieces) pages_.change(place.segment).add(each.pages, page);
      outcome = charge_for(least + more, lock, [&] { return commit_all(range, pieces, page); });
    } catch (...) {
      undo();
      throw;
    }
    if (outcome != growth::done) {
      undo();
      return {outcome == growth::refused && more != 0 ? growth::asked_for_more : outcome};
    }

    block_id first = no_block;
    for (; !pieces.empty(); pieces.pop_back()) {
      note_held(pieces.back().id);
      first = blocks_.make_idle(pieces.back().id, want.stream);
    }
    while (blocks_[first].offset > place.bytes.begin) first = blocks_[first].before;
    return {growth::done, run{first, place.segment, place.bytes}};
  }

  /// All of them or none.
  bool commit_all(region& range, const std::vector<piece>& pieces, std::size_t page) const {
    std::size_t done = 0;
    const auto undo = [&] {
      while (done-- != 0) range.decommit(pieces[done].pages);
    };
    try {
      while (done < pieces.size() && range.commit(pieces[done].pages, page)) {
        ++done;
      }
    } catch (const error&) {
      undo();
      throw;
    }
    if (done != pieces.size()) {
      undo();
      return false;
    }
    for (const piece& each : pieces) residents()->add(range, each.pages);
    return true;
  }

  std::size_t page_;
};

}  // namespace

std::unique_ptr<backing> make_paged_backing(const backing::setup& given) {
  return std::make_unique<paged_backing>(given);
}

}  // namespace weir::detail
