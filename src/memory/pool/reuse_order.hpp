#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include <weir/pool.hpp>

#include "blocks/offset_allocator_quick.hpp"
#include "blocks/runs.hpp"
#include "device/stream_state.hpp"

namespace weir::detail {

/// A stream's place in one pool. It is also the shelf that holds the stream's frees.
using lane_id = shelf_id;
inline constexpr lane_id no_lane = shelf::idle;

/// Stands for whichever epoch is open at the time of a free.
inline constexpr epoch open_epoch = 0;

/// A larger block is never left for later, or the pool might cut up another one meanwhile.
inline constexpr std::size_t largest_late_free = mib;

/// Which fences of other streams a request is willing to wait behind.
enum class patience {
  none,
  early_fences,  ///< Those that were there before the request came.
  any_fence,     ///< Also those made for it, which may stand behind unrelated work.
};

struct hole_search {
  bool made_idle = false;
  /// If the search gave up early: the best hole that it saw behind an early fence.
  block_id behind_early_fence = no_block;
};

/// Knows when each free block may be used again, and by which stream.
///
/// A block that one stream freed lies on that stream's shelf, stamped with the epoch that was open.
/// A block that must wait for several streams, or that the host writes, is parked; its stamp, from
/// when it is live, is the first of its *uses*. Nothing here blocks, and the caller holds the lock.
class reuse_order {
 public:
  reuse_order(offset_allocator& blocks, pool_stats& stats, const device_state& device,
              bool host_writes);

  [[nodiscard]] bool host_writes() const { return host_writes_; }

  /// Throws `weir::invalid_argument` for a stream of another device.
  lane_id lane_of(stream_state& stream) {
    const lane_id known = known_lane(stream);
    return known != no_lane ? known : add_lane(stream);
  }
  /// `no_lane` for a stream that has none yet.
  [[nodiscard]] lane_id known_lane(const stream_state& stream) const {
    const std::uint32_t slot = stream.slot();
    return slot < by_slot_.size() && by_slot_[slot].stream == &stream ? by_slot_[slot].lane
                                                                      : no_lane;
  }

  [[nodiscard]] const stream_state& stream_of(lane_id id) const { return *at(id).stream; }

  /// Counts a block that was allocated on the lane, which then stays until the block is freed.
  void note_taken(lane_id home) { ++at(home).users; }

  /// Frees a block in the order of `on`, behind its epoch `covering`. It allocates nothing.
  void free(block_id id, lane_id home, lane_id on, epoch covering) noexcept {
    --at(home).users;
    lane& freeing = at(on);
    if (blocks_[id].stamp != 0) [[unlikely]]
      return free_shared(id, on, covering);
    // Other streams can then choose among all the holes. A lone stream gains nothing by it.
    if (several_lanes() && freeing.stream->known_idle()) return blocks_.make_idle(id, on);
    blocks_.give(id, on, note_free(freeing, covering));
  }

  /// The common case of a free where the block was allocated. False, with no change, in any other.
  [[gnu::always_inline]] bool free_quickly(block_id id, lane_id home) noexcept {
    lane& freeing = at(home);
    const stream_state& stream = *freeing.stream;
    const epoch covering = stream.open();
    if (freeing.crowded() || blocks_[id].stamp != 0 || stream.eager() ||
        (several_lanes() && stream.known_idle()) || !blocks_.give_quickly(id, home, covering)) {
      return false;
    }
    freeing.last_free = covering;
    --freeing.users;
    return true;
  }

  /// On a crowded lane, a free would wait for its record to come from memory, and then for its
  /// neighbours'. This fetches them, and leaves the free to a later call. False if it may not.
  bool free_later(block_id id, lane_id home) noexcept {
    const stream_state& stream = *at(home).stream;
    if (!at(home).crowded() || open_uses_ != 0 || stream.eager()) return false;
    blocks_.prefetch(id);
    blocks_.prefetch(blocks_[put_off_[0].id].before);
    blocks_.prefetch(blocks_[put_off_[0].id].after);
    finish(std::exchange(put_off_[1], std::exchange(put_off_[0], {id, home, stream.open()})));
    return true;
  }
  /// Whether the frees that were left could change the hole, or save cutting it up.
  [[nodiscard]] bool must_catch_up_for(block_id id) const {
    if (put_off_[0].id == no_block) [[likely]]
      return false;
    const block& hole = blocks_[id];
    const auto touches = [&](const late_free& each) {
      return each.id == hole.before || each.id == hole.after;
    };
    return id == no_block || hole.size > largest_late_free || touches(put_off_[0]) ||
           touches(put_off_[1]);
  }
  /// Does the frees that were left.
  void catch_up() noexcept {
    if (put_off_[0].id == no_block) return;
    finish(std::exchange(put_off_[1], {}));
    finish(std::exchange(put_off_[0], {}));
  }

  /// Hands a new segment to the asker, if the pool has no other stream. Its blocks then lie on the
  /// same shelf when they are first used as when they are used again, and equal holes are chosen in
  /// the same order.
  void assign_if_alone(block_id fresh, lane_id asker) {
    if (!several_lanes() && !host_writes_)
      blocks_.move_to(fresh, asker, note_free(at(asker)), false);
  }

  /// Makes sure that the next `add_use` cannot fail.
  void reserve_use();
  /// The live block's free will also wait for `other`.
  void add_use(block_id id, lane_id home, lane_id other);

  /// Starts the slow path of one request. Each stream is then polled once, until it is sealed.
  void begin_request() {
    catch_up();
    ++request_;
  }
  /// Fences and polls one stream after another that has a hole of `size` bytes, until one turns out
  /// to be done with some of its blocks, or so many are busy that the rest probably are too.
  hole_search collect_a_hole(lane_id asker, std::size_t size);
  /// Polls every stream but the asker, and makes idle what they are done with. Fences those that
  /// have freed `worth_a_fence` bytes. Returns whether anybody but the asker had frees pending.
  bool collect(lane_id asker, std::size_t worth_a_fence);
  /// Gives the asker the shelf of each stream that has no block in use and `least` bytes pending,
  /// and makes it wait for those streams. False if no block can have come to the asker or become
  /// idle.
  bool take_over(lane_id asker, std::size_t least);
  /// Drops the lanes of streams that are gone and done.
  void forget_closed_streams();

  /// Whether the asker may have a free block, after waits within its patience.
  [[nodiscard]] bool admits(const block& free, lane_id asker, patience limit) const;
  /// Makes the asker's stream wait for everything in the run, whose blocks can then be carved.
  void order_after(const run& claimed, lane_id asker);
  /// Appends what the host must wait for before the free block is idle. All of it must be sealed.
  void list_waits(const block& free, std::vector<event>& waits) const;
  /// If the asker has more than `allowed` bytes parked, the end of the older half of those frees.
  [[nodiscard]] std::vector<event> backlog(lane_id asker, std::size_t allowed) const;
  /// Free bytes that other streams may still be using.
  [[nodiscard]] std::size_t pending_bytes(lane_id asker) const;

  /// Lets the streams that use a live or just freed block keep `object` until they are done.
  void keep_behind(block_id id, lane_id on, const std::shared_ptr<void>& object);
  /// Lets the streams keep `object` until all their frees are done, or waits for that.
  /// Throws if it cannot know when that is.
  void keep_behind_all(const std::shared_ptr<void>& object);

  /// Throws `weir::error` naming the first broken invariant, given every block in use.
  void check(const std::vector<block_id>& all) const;

 private:
  struct alignas(64) lane {
    std::shared_ptr<stream_state> stream;  // null for a lane that can be used again
    std::size_t users = 0;                 // live blocks and uses that name it
    epoch last_free = 0;                   // 0 once all its frees are known to be done
    epoch retired = 0;                     // its shelf has been cleared up to here
    std::uint64_t polled_in = 0;           // a request
    std::uint64_t sealed_in = 0;           // a request
    epoch early = 0;                       // what was sealed when that request came

    /// Whether its blocks' records have outgrown a core's cache.
    [[nodiscard]] bool crowded() const { return users > 16'384; }
  };

  struct slot_entry {
    const stream_state* stream = nullptr;
    lane_id lane = no_lane;
  };

  /// One stream that a block waits for. The first use of each block is the stream that frees it.
  struct use {
    epoch until = 0;  // set at the free
    lane_id lane = no_lane;
    lane_id home = no_lane;  // in a first use: where the block was allocated
    std::uint32_t next = 0;
  };

  struct late_free {
    block_id id = no_block;
    lane_id home = no_lane;
    epoch covering = 0;
  };

  struct open_waits {
    std::size_t streams = 0;
    use last{};
    bool behind_asker = false;  // the asker's stream waits for all of them anyway
  };

  lane& at(lane_id id) { return lanes_[id - shelf::first_owner]; }
  [[nodiscard]] const lane& at(lane_id id) const { return lanes_[id - shelf::first_owner]; }
  [[nodiscard]] bool several_lanes() const { return lanes_.size() > 1; }
  [[nodiscard]] lane_id lanes_end() const { return blocks_.shelf_count(); }

  epoch note_free(lane& freeing, epoch covering = open_epoch) noexcept {
    if (covering == open_epoch) {
      covering = freeing.last_free = freeing.stream->open();
    } else {
      // It may be sealed, and even done and cleared from the shelf, already.
      freeing.last_free = std::max(freeing.last_free, covering);
      freeing.retired = std::min(freeing.retired, covering - 1);
    }
    if (freeing.stream->eager()) [[unlikely]]
      fence_eagerly(freeing, covering);
    return covering;
  }

  void finish(const late_free& due) noexcept {
    if (due.id != no_block) free(due.id, due.home, due.home, due.covering);
  }

  /// Calls `visit(lane, epoch)` for each stream that a free block waits for.
  template <class Visit>
  void for_each_wait(const block& free, Visit visit) const {
    if (free.is_owned()) visit(free.shelf, free.stamp);
    if (free.shelf != shelf::parked) return;
    for (std::uint64_t i = free.stamp; i != 0; i = uses_[i].next) {
      visit(uses_[i].lane, uses_[i].until);
    }
  }

  lane_id add_lane(stream_state& stream);
  std::uint32_t make_use(use made);
  void drop_uses(std::uint64_t first) noexcept;
  void free_shared(block_id id, lane_id on, epoch covering) noexcept;
  void fence_eagerly(lane& freeing, epoch covering) noexcept;
  epoch advance(lane& other, epoch seal_through);
  bool retire(lane_id id, lane_id asker, epoch completed);
  [[nodiscard]] std::size_t listed_bytes() const;  // of the blocks in `scratch_`
  bool collect_shelf(lane_id id, lane_id asker, std::size_t worth_a_fence);
  open_waits settle(const block& parked, lane_id asker, bool fence);
  void wait_for(const block& free, lane_id asker);
  bool collect_parked(lane_id asker, std::size_t worth_a_fence);

  offset_allocator& blocks_;
  std::vector<slot_entry> by_slot_;
  std::vector<lane> lanes_;
  pool_stats& stats_;
  const device_state& device_;
  bool host_writes_;
  std::vector<use> uses_;  // 0 is the end of a list
  std::uint32_t unused_uses_ = 0;
  std::uint32_t open_uses_ = 0;
  std::array<late_free, 2> put_off_{};  // the newest first
  std::uint64_t request_ = 0;
  lane_id next_victim_ = shelf::first_owner;
  std::vector<block_id> scratch_;
};

}  // namespace weir::detail
