// Memory in pages, under ranges of addresses.
//
// Blocks are placed as if a range reached `growth_rules::range_bytes`, but its addresses are taken
// only as the memory gets there. A range that cannot grow any further is shortened to what it has,
// and the next request starts another.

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
    if (round_up(place->bytes.end, page_) > range_of(place->segment).reserved_bytes()) {
      return extend_range(place->segment, place->bytes.end, lock);
    }
    return commit(want, *place, lock);
  }

  [[nodiscard]] extent portion(extent returnable, std::size_t bytes) const override {
    const std::size_t wanted =
        round_up(std::min(bytes, returnable.size()), std::max(page_, growth_step));
    return {returnable.end - std::min(wanted, returnable.size()), returnable.end};
  }

  void return_to_driver(block_id id, may_unlock lock) override {
    region& range = range_of(blocks_[id].segment);
    const extent pages = blocks_[id].bytes();
    lock.without([&] {
      residents()->remove(range, pages);
      try {
        range.decommit(pages.begin, pages.size());
      } catch (const error&) {
        residents()->add(range, pages);
        throw;
      }
    });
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

 private:
  /// Pages to commit under one vacant block.
  struct piece {
    block_id id;
    extent pages;
  };

  [[nodiscard]] region& range_of(segment_id id) const { return *blocks_.segments()[id].memory; }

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
    std::vector<piece> pieces;
    for_each_block(blocks_, place, [&](block_id id) {
      if (const extent pages = missing_under(id, place); pages.size() != 0)
        pieces.push_back({id, pages});
    });
    assert(!pieces.empty());
    region& range = range_of(place.segment);
    const std::size_t least = missing_bytes(place, 0);
    std::size_t more = 0;
    if (extent& last = pieces.back().pages; want.growth != growth_policy::exact) {
      const std::size_t end = std::min({round_up(last.end, growth_step),
                                        blocks_[pieces.back().id].end(), range.reserved_bytes()});
      more = std::min(end - last.end, round_down(excess(room(), least), page_));
      last.end += more;
    }

    blocks_.reserve(2 * pieces.size());
    for (piece& each : pieces) each.id = blocks_.expect_memory(each.id, each.pages);
    growth::kind outcome = growth::refused;
    try {
      outcome = charge_for(least + more, lock, [&] { return commit_all(range, pieces); });
    } catch (...) {
      for (const piece& each : pieces) blocks_.vacate(each.id);
      throw;
    }
    if (outcome != growth::done) {
      for (const piece& each : pieces) blocks_.vacate(each.id);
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
  bool commit_all(region& range, const std::vector<piece>& pieces) const {
    std::size_t done = 0;
    const auto undo = [&] {
      while (done-- != 0) range.decommit(pieces[done].pages.begin, pieces[done].pages.size());
    };
    try {
      while (done < pieces.size() &&
             range.commit(pieces[done].pages.begin, pieces[done].pages.size())) {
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
