#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

#include <weir/pool.hpp>

#include "blocks/runs.hpp"
#include "device/stream_set.hpp"
#include "memory/pool/stream_table.hpp"
#include "memory/pool/use_lists.hpp"
#include "memory/pool/wait_list.hpp"

namespace weir::detail {

/// Stands for whichever epoch is open at the time of a free.
inline constexpr epoch open_epoch = 0;

/// When a freed block may be used again.
enum class reuse_rule {
  in_stream_order,  ///< By work that comes after the free.
  once_finished,    ///< Only when that work is done, because the host may write the block at once.
};

/// What a request would put up with to get a free block.
enum class wait_policy {
  none,  ///< The block's users are done, or the program has put the request behind them.
  any,   ///< Any wait that can be made. Only a pool at its limit may.
};

/// Knows when each free block may be used again, and by which stream.
///
/// A block that one stream has freed lies on that stream's shelf, with the epoch that was open. One
/// that other streams use too, or that is reused `once_finished`, is parked until they are done.
/// A graph's block is parked on its lane, where only captures that share its memory may take it.
class stream_order {
 public:
  stream_order(offset_allocator& blocks, pool_stats& stats, const device_state& device,
               reuse_rule rule)
      : blocks_(blocks), rule_(rule), stats_(stats), device_(device) {}

  [[nodiscard]] reuse_rule rule() const { return rule_; }
  [[nodiscard]] const stream_table& streams() const { return streams_; }
  [[nodiscard]] wait_list make_wait_list() { return {streams_, stats_, spare_waits_}; }

  /// Throws `weir::invalid_argument` for a stream of another device.
  stream_id id_of(stream_state& stream, may_unlock lock) {
    const stream_id known = streams_.find(stream);
    if (known != no_stream) [[likely]]
      return known;
    return add_stream(stream, lock);
  }
  /// Drops the records of streams that are gone and done.
  void forget_closed_streams(may_unlock lock);
  void hold_record(stream_id id) { ++streams_[id].references; }
  void release_record(stream_id id) { --streams_[id].references; }

  // A block's life. None of these allocates, but for `add_use`.

  void note_allocated(stream_id home) { ++streams_[home].references; }
  /// The live blocks' free will also wait for `other`. It changes all of them or none.
  void add_use(std::span<const block_id> ids, stream_id other);
  /// Whether `end_uses` must come before the block is freed on that stream.
  [[nodiscard]] bool must_end_uses(const block& live, stream_id on) const {
    return live.is_shared || streams_[on].fences_each_free;
  }
  /// Notes how far each of the live block's streams must get, and fences those that need it now.
  /// Gives the epoch of `on`, which is `covering` or a later one.
  epoch end_uses(block_id id, stream_id on, epoch covering, may_unlock lock) noexcept;
  /// Lets those streams keep `object` until their work so far is done.
  void retain_until_done(block_id id, stream_id on, const std::shared_ptr<void>& object,
                         may_unlock lock);

  /// Frees such a block in the order of `on`, behind the epoch that `end_uses` gave.
  void park(block_id id, stream_id home, stream_id on, epoch covering) noexcept {
    --streams_[home].references;
    streams_[home].frees_went_to = on;
    park(id, on, covering);
  }
  /// Frees a block whose work is all known to be done.
  void free_unused(block_id id, stream_id home) noexcept;
  /// Before a graph's block is freed on `on`: notes who else must be done with it, and gives the
  /// lane that it goes to.
  stream_id route_to_lane(std::span<const block_id> ids, stream_id home, stream_id on,
                          may_unlock lock) noexcept;
  /// Frees any other. If its stream is known to be idle, all may have it at once, though a lone
  /// stream would gain nothing by that.
  void shelve(block_id id, stream_id home, stream_id on) {
    --streams_[home].references;
    stream_record& freeing = streams_[on];
    if (streams_.several() && freeing.stream->known_idle()) {
      blocks_.make_idle(id, on);
      return;
    }
    freeing.has_frees = true;
    blocks_.release(id, on, freeing.last_free = freeing.stream->open());
  }

  /// Puts an idle block on the asker's shelf, if the pool has no other stream. Its holes then lie
  /// on the same shelf in the first frame as in later ones, and are chosen in the same order.
  void assign_if_alone(block_id idle, stream_id asker);

  // Moving free blocks on.

  /// Fences and polls the streams whose frees the asker cannot have yet, and makes idle what they
  /// are done with. For `no_stream`, that is all of them.
  void collect(stream_id asker, may_unlock lock);
  /// The same without the driver: it goes by what is known to be done.
  void collect_known(stream_id asker);
  /// A stream that is partly done has its blocks looked at one by one. To keep the time for that
  /// in proportion, each block that was looked at in vain must be paid for with a granule asked of
  /// or taken from the driver, before any is looked at again.
  void pay_for_looking(std::size_t bytes) {
    looked_in_vain_ = excess(looked_in_vain_, bytes / granule);
  }

  /// Makes idle the ends of all the streams' blocks that only merged into them.
  void peel_all();
  /// The host has waited briefly for the stream, in vain.
  void note_stall(stream_id id) {
    streams_[id].stalled_at = streams_[id].stream->completed();
    streams_[id].parked_at_stall = streams_[id].parked_bytes;
  }

  /// Whether the asker may have a block that is free or vacant. `no_stream` is the host.
  [[nodiscard]] bool admits(block_id id, stream_id asker, wait_policy policy) const;
  /// Whether a free block may wait for a fence that cannot be made.
  [[nodiscard]] bool has_stuck_stream() const;
  /// Adds all that the free blocks of the run wait for.
  void list_waits(const run& free, wait_list& waits) const;
  /// Makes one block of a run of free ones, and adds what they waited for.
  block_id set_aside(const run& free, stream_id asker, wait_list& waits);
  /// Frees that block again, behind all of the waits.
  void put_back(block_id id, const wait_list& waits) noexcept;

  /// Whether a free block is kept for the graphs that the asker captures.
  [[nodiscard]] bool is_graphs(block_id id, stream_id asker) const {
    const graph_state* const graph = streams_[asker].graph;
    return graph != nullptr && blocks_[id].has_owner() &&
           streams_[blocks_[id].owner()].graph == graph;
  }
  [[nodiscard]] std::vector<block_id> list_graphs(stream_id asker) const;
  [[nodiscard]] std::size_t graph_bytes() const;

  /// Free bytes that the asker cannot have without a wait.
  [[nodiscard]] std::size_t pending_bytes(stream_id asker) const;
  /// All that the free blocks, and the views that they had, still wait for.
  [[nodiscard]] stream_set unfinished_frees() const;

  /// Throws `weir::error` naming the first broken invariant.
  void check() const;

 private:
  /// Calls `visit(stream, epoch)` for each stream that a free block waits for.
  template <class Visit>
  void for_each_wait(block_id id, Visit visit) const {
    if (!blocks_[id].has_owner()) return;
    visit(blocks_[id].owner(), blocks_[id].freed_in);
    uses_.for_each(id, [&](use_lists::use each) { visit(each.stream, each.until); });
  }

  stream_id add_stream(stream_state& stream, may_unlock lock);
  epoch end_use(stream_id user, epoch covering, may_unlock lock) noexcept;
  void drop_needless_fences(stream_id user, epoch newest, may_unlock lock);
  void park(block_id id, stream_id on, epoch covering) noexcept;
  bool unpark_if_done(block_id id, stream_id asker) noexcept;
  void collect_shelf(stream_id id, stream_id asker, bool look_at_each);
  void cut_if_parked(const run& free, std::size_t at);

  offset_allocator& blocks_;
  stream_table streams_;
  reuse_rule rule_;
  pool_stats& stats_;
  const device_state& device_;
  use_lists uses_{blocks_, streams_};
  // Kept between calls only so that a warm pool does not use the heap.
  std::vector<wait_list::wait> spare_waits_;
  std::vector<epoch> spare_epochs_;
  std::vector<block_id> listed_;
  std::size_t looked_in_vain_ = 0;  // blocks
};

}  // namespace weir::detail
