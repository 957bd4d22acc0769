#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "blocks/runs.hpp"
#include "memory/pool/growth_rules.hpp"

namespace weir::detail {

/// A picture of a pool that shows only the gaps between live blocks, and how much more memory they
/// may pin. Which free pages are held and which streams are done changes what a placement costs in
/// time, but not whether it can be made. So what is tried on a layout comes true in the pool.
class layout {
 public:
  struct spot {
    run place;
    std::size_t pinned_bytes = 0;  ///< The pages or the segment that it adds to those in use.
    /// Unless 0, it starts a range or a segment of this size that the layout does not have yet.
    std::size_t fresh_bytes = 0;
  };

  /// What is left if every page or segment without a live block goes back.
  struct room {
    std::int64_t in_budget = 0;
    std::int64_t in_ledger = 0;
  };

  /// `segment_bytes` has each segment's size, by id.
  layout(const growth_rules& rules, std::vector<std::size_t> segment_bytes,
         const std::vector<run>& gaps, room left);

  /// The smallest gap that the room allows, or else fresh memory.
  [[nodiscard]] std::optional<spot> find(std::size_t bytes) const;
  /// Puts a block where `find` says. Returns how much that pinned, or nothing if it does not fit.
  std::optional<std::size_t> take(std::size_t bytes);
  /// Makes free bytes live, and the reverse.
  void occupy(segment_id segment, extent bytes);
  void release(segment_id segment, extent bytes);
  [[nodiscard]] bool has_segment(segment_id id) const { return id < segment_bytes_.size(); }
  /// Another pool on the same ledger has pinned this much.
  void share_ledger(std::size_t pinned_bytes) { left_.in_ledger -= as_signed(pinned_bytes); }

 private:
  [[nodiscard]] std::size_t unpinned(segment_id segment, extent gap) const;
  [[nodiscard]] spot cheaper_end(const run& gap, std::size_t size) const;
  void add_room(std::int64_t bytes);

  growth_rules rules_;
  std::vector<std::size_t> segment_bytes_;
  std::vector<run> gaps_;
  room left_;
};

}  // namespace weir::detail
