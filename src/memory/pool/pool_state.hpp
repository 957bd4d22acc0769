#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <weir/error.hpp>
#include <weir/pool.hpp>

#include "core/address_table.hpp"
#include "memory/pool/shell/spare_memory.hpp"
#include "memory/pool/tally.hpp"
#include "memory/pool/wrapper.hpp"

namespace weir::detail {

/// What a `weir::pool` and its buffers share, and all that the rest of weir may ask of them. It
/// owns itself, until the pool is destroyed and the last buffer is freed.
class alignas(64) pool_state {
 public:
  static pool_state* make(device_state& device, const pool_options& options,
                          const pool_extras& extras = {});
  pool_state(device_state& device, const pool_options& options, const pool_extras& extras);
  /// Call it before the first block. `checks` may be null. Siblings can borrow from then on.
  void open(std::unique_ptr<pool_wrapper> checks);
  /// The `weir::pool` is gone.
  void abandon() noexcept;

  /// The one way in. Fills in `made` unless `bytes` is 0. False if there is no memory.
  bool allocate(allocation& made, std::size_t bytes, stream_state& on, std::size_t alignment,
                placement how = placement::usual);
  /// For the wrapper.
  bool allocate_unchecked(allocation& made, std::size_t bytes, stream_state& on,
                          std::size_t alignment, placement how);
  /// The one way out. Frees in the order of `last_user`, or else of the allocation's stream, whose
  /// epoch `covering` has the block's last use in it.
  void free(const allocation& held, stream_state* last_user = nullptr,
            epoch covering = open_epoch) noexcept;
  void used_on(const allocation& held, stream_state& other);

  // For callers that keep only an address. The pool keeps the rest, so that one lock does for both.

  /// 0 for 0 bytes. Throws `weir::out_of_memory`.
  std::uintptr_t allocate_address(std::size_t bytes, stream_state& on, std::size_t alignment,
                                  address_tally* tally = nullptr);
  /// Also 0 if there is no memory.
  std::uintptr_t try_allocate_address(std::size_t bytes, stream_state& on, std::size_t alignment,
                                      address_tally* tally = nullptr);
  /// False if no such block starts there. `last_user` is as for `free`.
  bool free_address(std::uintptr_t address, stream_state* last_user,
                    address_tally* tally = nullptr) noexcept;
  /// Calls `work()` under the lock, and so while no tally changes.
  template <class Work>
  void while_locked(Work work) {
    const std::lock_guard lock(shell_.lock);
    work();
  }
  /// It has no pool if no such block starts there.
  allocation at_address(std::uintptr_t address);
  /// The stream that the block was allocated on, which lives as long as it does; or null.
  stream_state* home_of_address(std::uintptr_t address);
  std::vector<std::uintptr_t> addresses();
  /// A graph's block that was freed becomes live again, at its old address. `places` are those that
  /// `place_of` gave. Throws `weir::error` unless all of that is free, and the graph's.
  std::uintptr_t retake_address(const allocation& old, std::span<const run> places);

  // Limits and room.

  /// Describes and records why `allocate` failed. `why` replaces the pool's own advice.
  out_of_memory shortage(std::size_t bytes, stream_state* on, const std::string& why = "");
  /// Records a request that fails without an exception.
  void note_refusal(std::size_t bytes, stream_state& on);
  pool_stats stats();
  void reset_peak_held();
  /// What it could still take from the driver, and what it has free.
  std::size_t usable_bytes();
  struct occupancy {
    std::size_t used_bytes;
    std::size_t most_bytes;
  };
  /// What is not free for a new block, of all that it could hold. It asks no driver. Throws
  /// `weir::error` if the pool is asleep.
  occupancy occupied();
  /// From now on the pool does not grow past this, nor past the budget that it was made with.
  void set_cap(std::size_t bytes);
  void trim();
  /// As a trim, but of about that much.
  void give_back(std::size_t bytes) {
    if (spare_.lendable_bytes() != 0) spare_.lend(bytes);
  }
  /// From now on, siblings get none of its free memory.
  void stop_lending() noexcept { spare_.lends = false; }
  /// Fences the frees so far, and with `waits` also waits for them.
  void settle_frees(bool waits);
  /// A copy of the pool's gaps, to try blocks on. It fences the streams that have frees pending,
  /// here and in sibling pools, but waits for none.
  gap_map survey();
  /// Charges a shared buffer for as long as the result lives. Null if no room can be made.
  std::shared_ptr<void> charge_shared(std::size_t bytes);
  /// For when the driver refuses a mapping.
  void drop_spare_views();

  // About one block, which may have been freed.

  /// Where it, or each piece of a stitched one, lies in a gap map. Nothing if it has been freed.
  std::vector<run> place_of(const allocation& given);
  /// Null if it has none.
  label label_of(const allocation& held);
  /// For a wrapper that holds a freed block back.
  void drop_label(const allocation& inner) noexcept;
  [[nodiscard]] bool sleeps(const allocation& given);
  /// Gives what `touch()` does, or false if the block sleeps. A sleep that begins meanwhile waits
  /// for the work that it enqueues. Throws `weir::error` if the whole pool is asleep.
  bool while_awake(const allocation& given, const std::function<bool()>& touch);
  /// No sleep takes the block's pages for as long as the result lives. Null if it sleeps already.
  std::shared_ptr<const void> keep_awake(const allocation& given);

  // About all of them.

  [[nodiscard]] bool has_a_block_named(const std::string& name);
  pool_layout layout();
  /// Calls `look` under the lock, with the blocks that go by their addresses too.
  void inspect(
      const std::function<void(const pool_layout&, const address_table<allocation>&)>& look);
  /// Call it before the first block.
  void set_log(address_log& log) { log_ = &log; }
  void add_observer(const std::shared_ptr<pool_observer>& added);
  /// The caller has a reference, so that it does not end under the lock.
  void remove_observer(const pool_observer& gone);

  /// Null unless the pool is checked.
  [[nodiscard]] pool_wrapper* checks() const { return wrapper_.get(); }
  /// What a request of the default alignment takes of the pool.
  [[nodiscard]] std::size_t footprint(std::size_t bytes) const {
    return wrapper_ ? wrapper_->footprint(bytes, pool::default_alignment) : bytes;
  }
  [[nodiscard]] device_state& device() const { return *shell_.source.device; }
  [[nodiscard]] memory kind() const { return shell_.source.kind; }
  [[nodiscard]] const pool_rules& rules() const { return shell_.source.rules; }
  [[nodiscard]] std::size_t block_alignment() const { return block_alignment_; }
  [[nodiscard]] std::size_t limit_bytes() const { return rules().limit_bytes; }
  [[nodiscard]] ledger& account() const { return *shell_.source.traits.account; }
  [[nodiscard]] resident_set& residents() const { return *shell_.source.residents; }
  [[nodiscard]] const std::shared_ptr<shared_account>& shared() const {
    return shell_.source.shared;
  }

  void repair_after_fork() noexcept { shell_.repair_after_fork(); }

  // For tests.

  /// Throws `weir::error` naming the first broken invariant.
  void check();
  [[nodiscard]] bool is_locked();

 private:
  void take_initial(std::size_t bytes);
  friend class sleep_state;

  template <bool MayStitch, class Keep>
  bool allocate_at_once(allocation& made, std::size_t bytes, stream_state& on, Keep keep);
  template <class Keep>
  bool allocate_and(allocation& made, std::size_t bytes, stream_state& on, std::size_t alignment,
                    placement how, Keep keep);
  template <class Keep>
  bool allocate_with_care(allocation& made, std::size_t bytes, stream_state& on,
                          std::size_t alignment, placement how, pool_wrapper* checks, Keep keep);
  [[nodiscard]] std::size_t alignment_for(std::size_t asked) const;
  bool find_block(session& pool, allocation& made, std::size_t bytes, const request& want,
                  stream_id home, placement how);
  void hand_out(const session& pool, allocation& made, block_id first, view_id view, stream_id home,
                stream_id lane) const;
  [[noreturn]] void refuse_planning_in_capture() const;
  void free_and_unlock(const allocation& held, stream_state* last_user, epoch covering) noexcept;
  void free_with_care_and_unlock(const allocation& held, stream_state* last_user, stream_id on,
                                 epoch covering) noexcept;
  std::shared_ptr<stream_state> lane_of(const allocation& held, stream_state* user);
  out_of_memory note_shortage(std::size_t bytes, stream_state* on, const std::string& why,
                              bool throws);
  allocation inner_of(const allocation& given);

  // Copied here, since every allocation or free reads them.
  std::size_t block_alignment_ = 0;
  std::size_t largest_usual_request_ = 0;  // 0 if each needs care
  bool abandoned_ = false;
  bool keeps_memory_resident_;
  address_table<allocation> by_address_;
  address_log* log_ = nullptr;
  pool_shell shell_;
  std::optional<std::size_t> first_budget_;
  std::shared_ptr<pool_state> self_;
  spare_memory spare_{shell_};
  std::unique_ptr<pool_wrapper> wrapper_;
  fork_watch watch_{this, repair_only<pool_state>};
};

}  // namespace weir::detail
