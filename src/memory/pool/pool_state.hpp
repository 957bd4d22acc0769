#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <weir/error.hpp>
#include <weir/pool.hpp>

#include "core/address_table.hpp"
#include "core/locks.hpp"
#include "device/ledger.hpp"
#include "memory/pool/checker.hpp"
#include "memory/pool/pool_parts.hpp"
#include "memory/pool/recording_switch.hpp"
#include "memory/pool/search.hpp"
#include "memory/pool/spare_memory.hpp"

namespace weir::detail {

/// What a `weir::pool` and its buffers share: the lock, and the calls that take it. It owns itself,
/// until the pool is destroyed and the last buffer is freed.
class alignas(64) pool_state {
 public:
  static pool_state* make(device_state& device, const pool_options& options);
  pool_state(device_state& device, const pool_options& options);
  ~pool_state();

  /// The one way in. Fills in `made` unless `bytes` is 0. False if there is no memory.
  bool allocate(allocation& made, std::size_t bytes, stream_state& on, std::size_t alignment,
                placement how = placement::usual);
  /// The one way out. Frees in the order of `last_user`, or else of the allocation's stream, whose
  /// epoch `covering` has the block's last use in it.
  void free(const allocation& held, stream_state* last_user = nullptr,
            epoch covering = open_epoch) noexcept;
  void used_on(const allocation& held, stream_state& other);

  /// Null unless the pool is checked.
  [[nodiscard]] checker* checks() const { return checker_.get(); }
  /// For the checker.
  bool allocate_unchecked(allocation& made, std::size_t bytes, stream_state& on,
                          std::size_t alignment, placement how);
  /// What a request of the default alignment takes of the pool.
  [[nodiscard]] std::size_t footprint(std::size_t bytes) const {
    return checker_ ? checker_->footprint(bytes, pool::default_alignment) : bytes;
  }

  // For callers that keep only an address. The pool keeps the rest, so that one lock does for both.

  /// 0 for 0 bytes. Throws `weir::out_of_memory`.
  std::uintptr_t allocate_address(std::size_t bytes, stream_state& on, std::size_t alignment);
  /// False if no such block starts there.
  bool free_address(std::uintptr_t address, stream_state& last_user) noexcept;
  /// It has no pool if no such block starts there.
  allocation at_address(std::uintptr_t address);
  /// The stream that the block was allocated on, which lives as long as it does; or null.
  stream_state* home_of_address(std::uintptr_t address);
  std::vector<std::uintptr_t> addresses();

  /// A graph's block that was freed becomes live again, at its old address. `places` are those that
  /// `place_of` gave. Throws `weir::error` unless all of that is free, and the graph's.
  std::uintptr_t retake_address(const allocation& old, std::span<const run> places);

  /// For the pool's clients: gives what `work(parts, lock)` does, under the lock.
  template <class Work>
  auto with_parts(Work work) {
    const std::lock_guard lock(lock_);
    return work(parts_, may_unlock(lock_));
  }

  /// Describes and records why `allocate` failed. `why` replaces the pool's own advice.
  out_of_memory shortage(std::size_t bytes, stream_state* on, const std::string& why = "");
  /// Records a request that fails without an exception.
  void note_refusal(std::size_t bytes, stream_state& on);

  pool_stats stats();
  void trim();
  /// The `weir::pool` is gone.
  void abandon() noexcept;

  [[nodiscard]] recording_switch& recording() { return recording_; }

  /// A copy of the pool's gaps, to try blocks on. It fences the streams that have
  /// frees pending, here and in sibling pools, but waits for none.
  gap_map survey();
  /// Where a block, or each piece of a stitched one, lies in such a map. Nothing if it has been
  /// freed.
  std::vector<run> place_of(const allocation& given);
  /// Null if it has none.
  label label_of(const allocation& held);

  // For those who must know that a block has its pages. `given` may have been freed.

  [[nodiscard]] bool sleeps(const allocation& given);
  /// Gives what `touch()` does, or false if the block sleeps. A sleep that begins meanwhile waits
  /// for the work that it enqueues. Throws `weir::error` if the whole pool is asleep.
  bool while_awake(const allocation& given, const std::function<bool()>& touch);
  /// No sleep takes the block's pages for as long as the result lives. Null if it sleeps already.
  std::shared_ptr<const void> keep_awake(const allocation& given);

  [[nodiscard]] device_state& device() const { return parts_.device; }
  [[nodiscard]] memory kind() const { return parts_.source->kind(); }
  [[nodiscard]] std::size_t block_alignment() const { return block_alignment_; }
  [[nodiscard]] ledger& account() const { return *parts_.source->traits().account; }
  [[nodiscard]] resident_set& residents() const { return *parts_.source->residents(); }
  [[nodiscard]] std::size_t limit_bytes() const { return parts_.source->rules().limit_bytes; }

  void repair_after_fork() noexcept { parts_.repair_after_fork(); }

  // For tests.

  /// Throws `weir::error` naming the first broken invariant.
  void check();
  [[nodiscard]] bool is_locked();

 private:
  template <class Keep>
  bool allocate_and(allocation& made, std::size_t bytes, stream_state& on, std::size_t alignment,
                    placement how, Keep keep);
  [[nodiscard]] bool is_unusual(std::size_t bytes, const stream_state& on,
                                std::size_t alignment) const;
  template <class Keep>
  bool allocate_with_care(allocation& made, std::size_t bytes, stream_state& on,
                          std::size_t alignment, placement how, checker* checks, Keep keep);
  bool take(allocation& made, std::size_t bytes, std::size_t wider_alignment, stream_id asker,
            placement how, bool any_hole_will_do);
  bool search_for(allocation& made, std::size_t bytes, std::size_t alignment, stream_id asker,
                  placement how);
  void annotate(allocation& made);
  bool follows_captures(const allocation& held);
  void hand_out(allocation& made, block_id id, std::size_t bytes, stream_id asker);
  void count_as_live(const allocation& made);
  stream_id id_or_wait(stream_state& other, stream_id home) noexcept;
  void free_and_unlock(const allocation& held, stream_state* last_user, epoch covering) noexcept;
  void free_outer_and_unlock(const allocation& held, stream_state* last_user,
                             epoch covering) noexcept;
  void free_slowly(const allocation& held, stream_id on, epoch covering) noexcept;
  void tell_allocated(const allocation& made) noexcept;
  void follow_up_and_unlock() noexcept;
  allocation inner_of(const allocation& given);
  [[nodiscard]] bool has_a_sleeping_place(const allocation& held) const;
  void take_initial_bytes(std::size_t bytes);

  brief_lock lock_;
  bool abandoned_ = false;
  // Copied from the backing, since every allocation reads them.
  size_history* sizes_ = nullptr;
  std::size_t block_alignment_ = 0;
  std::size_t largest_usual_request_ = 0;  // 0 in a checked pool
  address_table<allocation> by_address_;
  pool_parts parts_;
  std::shared_ptr<pool_state> self_;

  spare_memory spare_{parts_, lock_};
  recording_switch recording_{parts_, lock_};
  std::shared_ptr<pool_observer> poisoner_;
  std::unique_ptr<checker> checker_;
  fork_watch watch_{this, repair_only<pool_state>};
};

}  // namespace weir::detail
