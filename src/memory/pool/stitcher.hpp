#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "blocks/runs.hpp"
#include "memory/pool/backing.hpp"
#include "memory/pool/stream_order.hpp"
#include "memory/pool/view_cache.hpp"

namespace weir::detail {

/// Makes a block of free pages, wherever they lie, by mapping them once more in a view. The pages
/// keep their first addresses too, and there the block's *pieces* are live blocks like any others.
/// So nothing is unmapped, nobody waits, and the rest of the pool need not know.
class stitcher {
 public:
  struct shortfall {
    std::size_t bytes;
    std::size_t but_for_reserve;
    std::size_t graphs_bytes;  ///< Of the pieces: what the asker's graph has already.
  };

  stitcher(offset_allocator& blocks, stream_order& order, backing& source, transit& under_way)
      : blocks_(blocks), order_(order), source_(source), under_way_(under_way) {}

  /// Whether stitching could serve such a request at all.
  [[nodiscard]] bool suits(const request& want) const;
  /// Chooses the pieces, and gives the bytes that they fall short by. The choice depends only on
  /// what is free, so a frame that repeats makes the same one. It lasts while the lock is held.
  /// It peels blocks, so earlier runs mean nothing after it.
  shortfall choose(const request& want, wait_policy policy);
  /// If that choice needs no view.
  [[nodiscard]] std::optional<run> only_piece() const {
    return pieces_.size() == 1 ? std::optional(pieces_.front()) : std::nullopt;
  }
  /// Whether that choice needs no driver call, or the cache can take another view.
  [[nodiscard]] bool has_room() const;
  /// Gives up old views whose work is done, and waits for none.
  void make_room(may_unlock lock);
  /// For when the driver refuses a mapping, of which the whole machine has only so many: gives up
  /// every view without a block whose work is done, or can be waited for. Returns whether any went.
  bool give_up_views(wait_policy policy, may_unlock lock);
  /// Puts a block in the chosen pieces, behind what they wait for. `no_view` if the driver refuses.
  view_id claim(const request& want, may_unlock lock);

  /// Throws `weir::error` naming the first broken invariant.
  void check() const;

 private:
  struct candidate {
    run free;
    extent pages;       ///< The whole ones in it.
    bool at_the_end;    ///< Of its range.
    std::size_t reach;  ///< From its first whole page to its end, or to the reserve.
    bool is_graphs;
  };
  /// How far a stream's frees had got.
  struct progress {
    stream_id id;
    std::uint64_t stream;
    epoch until;
  };

  void list_candidates(const request& want, wait_policy policy);
  static const candidate* best_end(std::span<const candidate> among, std::size_t bytes);
  void add_piece(const candidate& from, extent bytes);
  [[nodiscard]] view_cache::bounds bounds(std::size_t eighths) const;
  bool shrink_to(const view_cache::bounds& most, wait_policy policy, may_unlock lock);
  view_id map_view(const std::vector<page_run>& pages, may_unlock lock);

  offset_allocator& blocks_;
  stream_order& order_;
  backing& source_;
  transit& under_way_;

  // Kept between calls only so that a warm pool does not use the heap.
  std::vector<block_id> seeds_;
  std::vector<candidate> candidates_;
  std::vector<run> pieces_;
  std::vector<page_run> pages_;
  std::vector<block_id> taken_;

  // Views that were last used by `marked_at_` are unused once the streams have passed the mark.
  std::vector<progress> mark_;
  std::uint64_t marked_at_ = 0;
  std::uint64_t unused_through_ = 0;
};

}  // namespace weir::detail
