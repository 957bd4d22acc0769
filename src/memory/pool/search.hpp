#pragma once

#include <cstddef>
#include <optional>

#include "memory/pool/pool_parts.hpp"

namespace weir::detail {

/// How a block is placed.
enum class placement {
  usual,
  movable,  ///< As usual, but in a segment of its own if it is large.
  planned,  ///< Where `gap_map` puts it, whatever that costs in waits and driver calls.
};

/// Finds a block for a request that the stream's own blocks and the idle ones did not serve.
/// One is made for each such request.
class search {
 public:
  search(pool_parts& pool, const request& want, may_unlock lock)
      : pool_(pool),
        blocks_(pool.blocks),
        order_(pool.order),
        source_(*pool.source),
        want_(want),
        lock_(lock) {}

  /// Gives a live block, or `no_block` if there is no memory. In that case it has neither waited
  /// nor given anything back, unless the driver refused or another thread was in the way.
  block_id find(placement how);
  /// Unless this is `no_view`, the block that was found is only the first piece of the view's.
  [[nodiscard]] view_id view() const { return view_; }

 private:
  /// What came of one step. If it is false, the next step follows.
  struct attempt {
    block_id block;
    bool start_again;  ///< Something has changed.

    explicit operator bool() const { return block != no_block || start_again; }
  };
  static constexpr attempt again{no_block, true};
  static constexpr attempt found(block_id id) { return {id, false}; }

  [[nodiscard]] bool keeps_a_reserve() const;

  /// Then nobody may wait for the device, or give memory back.
  [[nodiscard]] bool is_beside_a_capture() const;
  [[nodiscard]] bool is_small_beside_busy_streams() const;

  attempt try_each_step();
  attempt take_from_the_graph();
  attempt take_ready();
  attempt take_block_behind_programs_waits();
  attempt take_finished();
  attempt take_run_without_a_wait();
  attempt wait_for_backlog();
  attempt stitch_without_a_wait();
  attempt move_pages();
  attempt take_from_the_reserve();
  attempt grow_below_the_limit();
  attempt take_behind_waits();
  attempt stitch_behind_waits();
  attempt make_room();
  attempt place_as_planned();

  bool give_up_views(wait_policy policy);
  attempt stitch();
  attempt grow_for_stitching(std::size_t bytes);
  attempt reconcile();
  attempt make_room_at(const run& place);
  attempt make_room_for(const std::optional<run>& place);
  attempt use(const std::optional<run>& place, wait_policy policy);
  growth grow(const request& want, const std::optional<run>& place);
  attempt claim(run place);

  void add_seeds(shelf_id on);
  void list_free_seeds();
  std::optional<run> best_of_all_places();
  std::optional<run> best_place_to_grow();
  std::optional<run> best_place(wait_policy policy, bool may_grow);

  pool_parts& pool_;
  offset_allocator& blocks_;
  stream_order& order_;
  backing& source_;
  request want_;
  may_unlock lock_;

  view_id view_ = no_view;
  bool may_stitch_ = false;
  bool made_room_for_a_view_ = false;
  bool was_refused_ = false;
  bool gave_up_views_ = false;
  bool waited_for_views_ = false;
  bool makes_room_ = false;
  bool reconciled_ = false;
  bool reviewed_ = false;
  bool waited_for_backlog_ = false;
  std::size_t moved_bytes_ = 0;
  std::size_t refused_bytes_ = SIZE_MAX;  // the least that the driver has refused in this round
};

[[noreturn]] void refuse_planning_in_capture(const device_state& device);

}  // namespace weir::detail
