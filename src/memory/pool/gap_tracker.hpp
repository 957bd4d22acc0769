#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "blocks/runs.hpp"
#include "memory/pool/gap_map.hpp"
#include "memory/pool/observer.hpp"
#include "memory/pool/stream_order.hpp"

namespace weir::detail {

/// Keeps the pool's own `gap_map` for as long as the pool keeps needing it.
///
/// Drawing the map takes a look at every block. From then on events only go into a journal, which
/// is applied when the map is next needed. If the journal fills up first, drawing the map again
/// costs no more than those events would have, and the tracker stops listening.
class gap_tracker final : public pool_observer, public std::enable_shared_from_this<gap_tracker> {
 public:
  gap_tracker(const offset_allocator& blocks, const stream_order& order, observer_list& observers,
              const growth_rules& rules, const page_layout& pages)
      : blocks_(blocks), order_(order), observers_(observers), rules_(rules), pages_(pages) {}

  /// The map as it is now, without its limits. It shows blocks that no wait can free as live.
  gap_map& current();
  /// Gives the map's own memory back.
  void stop();

  /// The blocks of a gap of the current map, or of a part of one.
  [[nodiscard]] run blocks_of(const gap_map::gap& free) const;

  bool note(const pool_event& event) noexcept override;

 private:
  struct entry {
    pool_event::kind what;
    segment_id segment;
    extent bytes;
    block_id block;  ///< The one that was allocated, or the one before that which was freed.
  };

  void draw();
  void apply(const entry& change);

  const offset_allocator& blocks_;
  const stream_order& order_;
  observer_list& observers_;
  growth_rules rules_;
  const page_layout& pages_;
  std::optional<gap_map> map_;
  std::vector<entry> journal_;
  bool listening_ = false;
};

}  // namespace weir::detail
