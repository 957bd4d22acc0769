#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "blocks/block.hpp"
#include "memory/pool/core/pages.hpp"
#include "memory/pool/core/rules.hpp"

namespace weir::detail {

/// A picture of a pool that shows only the gaps between live blocks, and how much more memory they
/// may pin. Which free pages are held and which streams are done changes what a placement costs in
/// time, but not whether it can be made. So what is tried on a copy comes true in the pool.
///
/// A page or a segment is *pinned* while a live block touches it. A new block counts as pinning
/// only pages of the smallest size, since a larger free one can be exchanged for those. Each call
/// takes logarithmic time.
class gap_map {
 public:
  struct gap : run {
    extent unpinned{};  ///< The map fills this in.
  };

  struct spot {
    run place;
    std::size_t pinned_bytes = 0;  ///< What it adds.
    /// Unless 0, it starts a range or a segment of this size that the map does not have yet.
    std::size_t fresh_bytes = 0;
  };

  /// The most that may be pinned, if this pool and its siblings give back all else.
  struct limits {
    std::int64_t by_budget = 0;
    std::int64_t by_ledger = 0;
  };

  /// It reads `pages` until it is told to `detach`.
  gap_map(const pool_rules& rules, const page_book& pages)
      : rules_(rules), pages_(std::shared_ptr<void>(), &pages) {}
  void detach() { pages_ = std::make_shared<page_book>(*pages_); }

  void set_limits(limits most) { most_ = most; }
  /// Another pool on the same ledger has pinned this much.
  void share_ledger(std::size_t pinned_bytes) { most_.by_ledger -= as_signed(pinned_bytes); }
  [[nodiscard]] std::size_t pinned_bytes() const { return pinned_bytes_; }
  [[nodiscard]] std::size_t room() const;

  /// Adds one that is all live. Follow it with `add_gap` for each of its gaps.
  void add_segment(segment_id id, std::size_t bytes);
  void add_gap(const run& added);
  /// It must be one gap.
  void remove_segment(segment_id id);

  /// The smallest gap if the room allows that; else the smallest free part of pinned pages; else
  /// fresh memory.
  [[nodiscard]] std::optional<spot> find(std::size_t bytes) const;
  /// Puts a block where `find` says. Returns how much that pinned, or nothing if it does not fit.
  std::optional<std::size_t> take(std::size_t bytes);
  /// Whether the bytes lie in one gap, and the room allows a block there.
  [[nodiscard]] bool allows(const run& place) const;
  [[nodiscard]] std::optional<gap> empty_segment_of(std::size_t bytes) const;

  /// Makes bytes live, whether or not some were before. The hint is their block.
  void occupy(const run& place);
  /// Makes live bytes free. The hint is the block before them.
  void release(const run& place);
  [[nodiscard]] bool is_live(const run& place) const;
  [[nodiscard]] bool has_the_gaps_of(const gap_map& other) const;

  /// Calls `visit(gap)` for the gaps whose unpinned parts may have memory, the largest first, while
  /// it returns true.
  template <class Visit>
  void for_each_unswept(Visit visit) const {
    (void)std::all_of(unswept_.rbegin(), unswept_.rend(), [&](const sized& each) {
      return visit(around(std::get<1>(each), std::get<2>(each)));
    });
  }
  /// Notes whether the gap with that offset in it is known to have no such memory.
  void set_swept(segment_id segment, std::size_t offset, bool swept);

 private:
  using position = std::pair<segment_id, std::size_t>;
  using sized = std::tuple<std::size_t, segment_id, std::size_t>;  // a size, and a position

  /// The gap that has this offset in it.
  [[nodiscard]] gap around(segment_id segment, std::size_t offset) const;
  [[nodiscard]] std::array<gap, 2> beside_new_block(const gap& within, extent bytes) const;
  [[nodiscard]] std::size_t cost(const gap& within, extent bytes) const;
  [[nodiscard]] const gap* last_from(segment_id segment, std::size_t offset) const;
  [[nodiscard]] spot cheaper_end(const gap& within, std::size_t size) const;
  template <class Change>
  void index(const gap& each, Change change);
  void enter_gap(const gap& added);
  void remove_gap(const gap& gone);

  pool_rules rules_;
  std::shared_ptr<const page_book> pages_;
  limits most_;
  std::size_t pinned_bytes_ = 0;
  std::vector<std::size_t> segment_bytes_;
  std::map<position, gap> gaps_;
  std::set<sized> by_size_;   // but for empty segments, which are room
  std::set<sized> costless_;  // with pages: the parts of gaps that lie in pinned ones
  std::set<sized> unswept_;   // by their unpinned bytes
};

}  // namespace weir::detail
