#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "blocks/block.hpp"
#include "blocks/size_index.hpp"
#include "core/sizes.hpp"

namespace weir::detail {

/// Places blocks in segments, by best fit, with all its records on the host.
///
/// A free block lies on a shelf: the idle one, or that of an owner who alone may take it. A block
/// that an owner gives back merges with its idle neighbours and the owner's own, so that one owner
/// sees the same holes whatever was idle before.
///
/// A segment's *spare* is the free block at the growing end of a range, or a whole empty segment.
/// Spares are taken only when no hole fits, in segment order. A repeated sequence of requests
/// therefore lands where it did while the memory was still growing, and needs no more.
///
/// Only `take`, `reserve` and the `add_` functions allocate, and they do so before any change.
class offset_allocator {
 public:
  struct segment {
    block_id spare = no_block;
    block_id frontier = no_block;
    /// Smaller requests leave the spare alone, so as not to pin a large segment for a few bytes.
    std::size_t smallest_request = 0;
    std::uintptr_t address = 0;  ///< Alignment is relative to this.
    std::size_t size = 0;        ///< 0 for a slot that is not in use.
  };

  offset_allocator();

  const block& operator[](block_id id) const { return blocks_[id]; }
  [[nodiscard]] const std::vector<segment>& segments() const { return segments_; }
  [[nodiscard]] shelf_id shelf_count() const { return static_cast<shelf_id>(shelves_.size()); }
  void set_stamp(block_id id, std::uint64_t stamp) { blocks_[id].stamp = stamp; }

  /// Takes `size` bytes from the owner's shelf or the idle one. Gives `no_block` if nothing fits.
  block_id take(std::size_t size, shelf_id owner);

  /// As `take`, at an aligned address. It may miss a hole with less than `alignment` to spare.
  block_id take_aligned(std::size_t size, std::size_t alignment, shelf_id owner);

  /// Frees a live block onto an owner's shelf.
  void give(block_id id, shelf_id owner, std::uint64_t stamp);

  // The common cases of `take` and `give`, for a caller to inline from offset_allocator_quick.hpp.
  // In any other they change nothing, and give `no_block` or false. `refuses(id)` is asked about
  // the best hole, or about `no_block` if a spare is next.
  template <class Refuses>
  inline block_id take_quickly(std::size_t size, shelf_id owner, Refuses refuses);
  inline bool give_quickly(block_id id, shelf_id owner, std::uint64_t stamp);

  void prefetch(block_id id) const { __builtin_prefetch(&blocks_[id]); }

  /// Frees a live block without merging it. It keeps its stamp.
  void park(block_id id);
  /// Moves a free block to an owner's shelf. With `merged` false, no other block changes.
  void move_to(block_id id, shelf_id owner, std::uint64_t stamp, bool merged);
  /// Makes a live or free block idle. It merges with idle neighbours and with those on `owner`.
  void make_idle(block_id id, shelf_id owner = shelf::idle);
  /// As `make_idle`, for every block on an owner's shelf. Returns whether there were any.
  bool make_all_idle(shelf_id from, shelf_id owner);
  /// Returns to the idle shelf the ends of an owned block that came from there. Needs `reserve(2)`.
  void peel(block_id id);

  /// Makes one live block out of `bytes`, all of which lie in `first` and the blocks after it.
  /// Those must be idle or owned. Needs `reserve(2)`.
  block_id carve(block_id first, extent bytes, shelf_id owner);

  /// Records that `bytes`, inside a block that lacks memory, now have some. Needs `reserve(2)`.
  /// Gives the new idle block, unmerged, which is to be carved next. `id` keeps its offset.
  block_id populate(block_id id, extent bytes);
  /// Records that `bytes`, inside an idle block, have lost their memory. Needs `reserve(2)`.
  /// What lies before them keeps its id.
  void vacate(block_id id, extent bytes);

  /// Adds a segment that is one block: idle, or a frontier. Gives that block.
  block_id add_segment(segment added, shelf_id state);
  /// The id that the next segment will get.
  [[nodiscard]] segment_id next_segment() const;
  /// Forgets the segment that this one idle block fills.
  void remove_segment(block_id id);
  shelf_id add_shelf();
  /// Makes sure that `count` blocks can be split off without allocating.
  void reserve(std::size_t count);

  /// The shelf's best hole for `size` bytes, or `no_block`. Spares do not count.
  [[nodiscard]] block_id best_hole(shelf_id on, std::size_t size) const {
    return shelves_[on].best_fit(blocks_.data(), size);
  }
  /// Appends the id of every block on the shelves from `first` to `last`, spares included.
  void list(shelf_id first, shelf_id last, std::vector<block_id>& ids) const;
  /// The first offset in the block, or after it, whose address is aligned.
  [[nodiscard]] std::size_t aligned_offset(block_id id, std::size_t alignment) const;

  /// Throws `weir::error` naming the first broken invariant. Gives every block in use.
  std::vector<block_id> check() const;  // NOLINT(modernize-use-nodiscard)

 private:
  /// In `previous_equal`: the block is its segment's spare, and in no index.
  static constexpr block_id spare_mark = std::numeric_limits<block_id>::max();

  static std::uint32_t granules(std::size_t bytes, std::uint32_t more = 0) {
    return static_cast<std::uint32_t>(
        std::min<std::size_t>((bytes >> granule_bits) + more, UINT32_MAX));
  }

  [[nodiscard, gnu::always_inline]] block_id best_fit(std::size_t size, shelf_id owner) const {
    block_id id = shelves_[owner].best_fit(blocks_.data(), size);
    if (!shelves_[shelf::idle].empty()) {
      const block_id idle = shelves_[shelf::idle].best_fit(blocks_.data(), size);
      if (id == no_block || (idle != no_block && blocks_[idle].size < blocks_[id].size)) id = idle;
    }
    return id != no_block ? id : first_spare(size, owner);
  }

  [[nodiscard]] block_id first_spare(std::size_t size, shelf_id owner) const {
    for (const segment& each : segments_) {
      const block& spare = blocks_[each.spare];
      if (spare.size >= size && size >= each.smallest_request &&
          (spare.shelf == owner || spare.shelf == shelf::idle)) {
        return each.spare;
      }
    }
    return no_block;
  }

  /// Whether a free block is placed as a spare is.
  [[nodiscard]] bool is_at_an_end(const block& free) const {
    return blocks_[free.after].shelf == shelf::frontier || (free.before | free.after) == no_block;
  }

  /// Enters an idle or owned block where requests will find it.
  void file(block_id id) {
    block& free = blocks_[id];
    if (is_at_an_end(free)) {
      free.previous_equal = spare_mark;
      segments_[free.segment].spare = id;
    } else {
      shelves_[free.shelf].insert(blocks_.data(), id);
    }
  }

  void unfile(block_id id) {
    const block& filed = blocks_[id];
    if (filed.previous_equal == spare_mark) {
      segments_[filed.segment].spare = no_block;
    } else {
      shelves_[filed.shelf].remove(blocks_.data(), id);
    }
  }

  block_id make_block() {
    if (unused_ == no_block) [[unlikely]]
      return append_block();
    const block_id id = unused_;
    unused_ = blocks_[id].after;
    return id;
  }

  /// Cuts an unfiled block at offset `at`, and gives the upper part. The lower part keeps the id,
  /// and the caller corrects its `idle_back` if it stays free.
  block_id split(block_id id, std::size_t at) {
    const block_id upper_id = make_block();
    block& lower = blocks_[id];
    block& upper = blocks_[upper_id];
    upper.offset = at;
    upper.size = lower.end() - at;
    lower.size = at - lower.offset;
    upper.segment = lower.segment;
    upper.stamp = lower.stamp;
    upper.idle_front =
        static_cast<std::uint32_t>(excess(lower.idle_front, lower.size >> granule_bits));
    upper.idle_back = lower.idle_back;
    const bool only_idle = lower.is_owned() && upper.size >> granule_bits <= lower.idle_back;
    upper.shelf = only_idle ? shelf::idle : lower.shelf;
    upper.before = id;
    upper.after = lower.after;
    if (lower.after != no_block) blocks_[lower.after].before = upper_id;
    lower.after = upper_id;
    return upper_id;
  }

  /// Extends an unfiled block over the unfiled one after it.
  void absorb_next(block_id id) {
    block& lower = blocks_[id];
    const block_id upper_id = lower.after;
    block& upper = blocks_[upper_id];
    lower.size += upper.size;
    lower.after = upper.after;
    if (upper.after != no_block) blocks_[upper.after].before = id;
    discard(upper_id);
  }

  /// An unused record is a live block of size 0.
  void discard(block_id id) {
    blocks_[id].size = 0;
    blocks_[id].shelf = shelf::live;
    blocks_[id].after = std::exchange(unused_, id);
  }

  /// As `absorb_next`, for two blocks that are each idle or on one owner's shelf.
  void join_next(block_id id) {
    block& lower = blocks_[id];
    const block& upper = blocks_[lower.after];
    if (upper.shelf == shelf::idle) {
      lower.idle_back = granules(upper.size, lower.idle_back);
    } else {
      if (lower.shelf == shelf::idle) {
        lower.shelf = upper.shelf;
        lower.stamp = 0;
        lower.idle_front = granules(lower.size, upper.idle_front);
      }
      lower.stamp = std::max(lower.stamp, upper.stamp);
      lower.idle_back = upper.idle_back;
    }
    absorb_next(id);
  }

  /// Merges an unfiled block with the neighbours that are idle or the owner's. Gives the result.
  block_id merge(block_id id, shelf_id owner) {
    const auto joins = [&](block_id other) {
      return blocks_[other].shelf == owner || blocks_[other].shelf == shelf::idle;
    };
    if (const block_id after = blocks_[id].after; joins(after)) {
      unfile(after);
      join_next(id);
    }
    if (const block_id before = blocks_[id].before; joins(before)) {
      unfile(before);
      join_next(before);
      id = before;
    }
    return id;
  }

  template <class Index, class Refuses>
  inline block_id take_from(Index& holes, std::size_t size, shelf_id owner, Refuses refuses);
  template <class Index>
  inline bool give_to(Index& holes, block_id id, shelf_id owner, std::uint64_t stamp);
  template <class Index>
  inline void resize(block_id id, std::size_t size, Index& holes);
  block_id append_block();
  block_id split_free(block_id id, std::size_t at);
  void merge_and_file(block_id id, shelf_id owner);

  block_id unused_ = no_block;  // records to use again, linked through `after`
  std::vector<block> blocks_;   // `no_block` is a live block of size 0 that never changes
  std::vector<size_index> shelves_;
  std::vector<segment> segments_;
};

}  // namespace weir::detail
