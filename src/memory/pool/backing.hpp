#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <weir/pool.hpp>

#include "blocks/runs.hpp"
#include "device/backend.hpp"
#include "device/leaving_memory.hpp"
#include "memory/pool/growth_rules.hpp"
#include "memory/pool/observer.hpp"
#include "memory/pool/page_layout.hpp"
#include "memory/pool/place_set.hpp"
#include "memory/pool/resident_set.hpp"
#include "memory/pool/size_history.hpp"
#include "memory/pool/stream_table.hpp"
#include "memory/pool/transit.hpp"
#include "memory/pool/view_cache.hpp"

namespace weir::detail {

/// A request for a block, in the pool's own terms.
struct request {
  std::size_t size;  ///< A multiple of the pool's block alignment.
  std::size_t alignment;
  stream_id stream;
  growth_policy growth = growth_policy::generous;
  bool is_for_a_graph = false;
};

/// What came of asking for more memory.
struct growth {
  enum kind {
    done,            ///< Something has been added, or has changed so that another try may work.
    no_room,         ///< In the budget or the ledger.
    asked_for_more,  ///< The driver refused, but might give the bare minimum.
    refused,
  };

  kind outcome;
  /// Where the block can go now, unless another thread has been there first.
  std::optional<run> place = std::nullopt;
};

/// What a pool's shared buffers take of its budget. They may outlive it.
struct shared_account {
  std::atomic<std::size_t> bytes{0};
  lender_list leaving;  ///< Those that are freed, but still in use.
};

/// The driver's memory under a pool, kept within the budget and the device's ledger. It knows
/// nothing of streams. One kind commits the pages of reserved ranges; the other, for devices
/// without virtual memory, allocates separate segments.
class backing {
 public:
  /// The parts of the pool that it works on.
  struct surroundings {
    offset_allocator& blocks;
    pool_stats& stats;
    observer_list& observers;
    transit& under_way;
  };

  /// All that the kinds have in common, worked out from the options.
  struct setup {
    surroundings pool;
    device_state& device;
    const pool_options& options;
    memory_traits traits;
    growth_rules rules;
    std::size_t keep_free_bytes;  ///< Of the ledger.
  };

  static std::unique_ptr<backing> make(surroundings pool, device_state& device,
                                       const pool_options& options);
  backing(const backing&) = delete;
  backing& operator=(const backing&) = delete;
  virtual ~backing() = default;

  [[nodiscard]] device_state& device() const { return *device_; }
  [[nodiscard]] memory kind() const { return kind_; }
  [[nodiscard]] const memory_traits& traits() const { return traits_; }
  [[nodiscard]] const growth_rules& rules() const { return rules_; }
  [[nodiscard]] const std::optional<std::size_t>& budget() const { return budget_; }
  [[nodiscard]] const std::shared_ptr<resident_set>& residents() const { return held_->residents; }
  [[nodiscard]] const page_layout& pages() const { return pages_; }
  [[nodiscard]] view_cache& views() const { return held_->views; }
  /// The regions, with their charge in the ledger. No call may follow.
  [[nodiscard]] leaving_memory give_up();

  /// What is held, and what is on its way from or to the driver.
  [[nodiscard]] std::size_t charged_bytes() const { return held_->charged_bytes; }
  /// Less what its shared buffers have.
  [[nodiscard]] std::size_t own_budget() const {
    return excess(budget_.value_or(SIZE_MAX), shared_bytes());
  }
  [[nodiscard]] std::size_t budget_left() const { return excess(own_budget(), charged_bytes()); }
  /// From now on the pool does not grow past this, nor past the budget that it was made with.
  void set_cap(std::optional<std::size_t> bytes);
  [[nodiscard]] bool has_cap() const { return budget_ != first_budget_; }
  [[nodiscard]] std::size_t shared_bytes() const { return shared_->bytes; }
  [[nodiscard]] const std::shared_ptr<shared_account>& shared() const { return shared_; }
  /// Charges a shared buffer for as long as the result lives. Null if there is no room.
  [[nodiscard]] std::shared_ptr<void> charge_shared(std::size_t bytes);
  /// What this pool may still take from the ledger. It can be negative.
  [[nodiscard]] std::int64_t ledger_left() const;
  [[nodiscard]] std::size_t room() const;

  [[nodiscard]] bool stitches() const {
    return rules_.paged() && traits_.pages == page_kind::handles;
  }
  [[nodiscard]] bool sets_a_peak(std::size_t size) const {
    return peak_with(size) > stats_.peak_live_bytes;
  }
  [[nodiscard]] extent returnable(segment_id segment, extent free) const {
    return rules_.returnable(free, pages_[segment], blocks_.segments()[segment].size);
  }

  /// Runs `call` without the lock, and counts the calls that it makes for pages.
  template <class Call>
  void call_driver(may_unlock lock, Call call) {
    const tally counted{stats_.memory_calls};
    lock.without(call);
  }

  // Pages that are free can be joined, so only segments have an opinion on these.

  /// Where to note the size of each block, or null.
  [[nodiscard]] virtual size_history* history() { return nullptr; }
  /// Whether a free run is better kept for a larger request, even if the pool must then grow.
  [[nodiscard]] virtual bool keeps_whole(const run& /*free*/, std::size_t /*size*/) const {
    return false;
  }
  /// Looks at a request that the pool is about to grow for, and may change its policy. Gives how
  /// much of the memory that it has passed over should go back first.
  virtual std::size_t review(request& /*want*/) const { return 0; }

  /// What must be taken from the driver to put a block at `place`, or else in new memory.
  [[nodiscard]] virtual std::size_t missing_bytes(const std::optional<run>& place,
                                                  std::size_t size) const = 0;
  /// Takes that, and as much more as the request's policy says. No other thread may be growing.
  virtual growth grow(const request& want, const std::optional<run>& place, may_unlock lock) = 0;

  /// How much of `missing` should rather come from free pages elsewhere than from the driver.
  [[nodiscard]] virtual std::size_t bytes_to_reuse(const request& /*want*/,
                                                   std::size_t /*missing*/) const {
    return 0;
  }
  /// For `page_kind::movable`: moves some of the pages under `from`, which no stream uses, to where
  /// `place` lacks them. No other thread may be growing.
  virtual growth::kind move_pages(const run& /*from*/, const run& /*place*/, stream_id /*asker*/,
                                  may_unlock /*lock*/) {
    return growth::refused;
  }

  /// The least of a returnable stretch that is worth giving back when `bytes` are wanted.
  [[nodiscard]] virtual extent portion(const run& returnable, std::size_t bytes) const = 0;
  /// Gives back the memory of a block that is set aside and that no stream uses. If it throws, the
  /// block is as it was.
  virtual void return_to_driver(block_id id, may_unlock lock) = 0;
  /// Gives back the addresses past the last memory.
  virtual void return_addresses(may_unlock /*lock*/) {}

  // For pages that sleep. The blocks over them stay as they are. The caller sees to it that nothing
  // else grows or gives back meanwhile, and that no stream uses them.

  [[nodiscard]] const place_set& sleeping() const { return sleeping_; }
  virtual void put_to_sleep(const run& /*pages*/, may_unlock /*lock*/) {}
  /// If that is not `done`, some of them may be awake.
  virtual growth::kind wake(const run& /*pages*/, may_unlock /*lock*/) { return growth::refused; }
  /// As `return_to_driver`, for pages that sleep. The result has the views that had any of them.
  virtual region_list forget_sleeping(block_id /*id*/) { return {}; }

 protected:
  explicit backing(const setup& given);

  /// The live peak if the request is met. Live bytes are counted before they are rounded up.
  [[nodiscard]] std::size_t peak_with(std::size_t size) const {
    return std::max(stats_.peak_live_bytes, stats_.live_bytes + size - rules_.block_alignment);
  }

  /// Charges `bytes`, and keeps that if `take()` gets them from the driver, without the lock.
  template <class Take>
  growth::kind charge_for(std::size_t bytes, may_unlock lock, Take take) {
    if (!charge(bytes)) return growth::no_room;
    bool taken = false;
    try {
      call_driver(lock, [&] { taken = take(); });
    } catch (...) {
      refund(bytes);
      throw;
    }
    if (!taken) refund(bytes);
    return taken ? growth::done : growth::refused;
  }
  void refund(std::size_t bytes);

  /// Makes `made` a segment of one block, and gives that block. It takes `made` unless it throws.
  block_id add_region(std::unique_ptr<region>& made, offset_allocator::segment shape,
                      shelf_id state);
  /// Forgets a segment. Letting go of the result calls the driver.
  [[nodiscard]] std::unique_ptr<region> remove_region(segment_id id);
  // These two tell the statistics and the observers.
  void note_held(block_id id);
  void note_released(block_id id);

  offset_allocator& blocks_;
  pool_stats& stats_;
  observer_list& observers_;
  transit& under_way_;
  page_layout pages_;
  std::size_t initial_bytes_;
  place_set sleeping_;

 private:
  struct tally {
    std::size_t& total;
    std::size_t before = page_calls;
    ~tally() { total += page_calls - before; }
  };

  struct holdings {
    holdings(device_state& owner, ledger& account, const keep_limits& keep);
    ~holdings();

    std::shared_ptr<device_state> device;
    ledger& account;
    std::shared_ptr<resident_set> residents;
    std::size_t charged_bytes = 0;
    std::vector<std::unique_ptr<region>> regions;  // by segment
    view_cache views;
  };

  [[nodiscard]] bool charge(std::size_t bytes);
  void tell(pool_event::kind what, block_id id);

  std::shared_ptr<device_state> device_;
  std::shared_ptr<holdings> held_;
  memory kind_;
  memory_traits traits_;
  growth_rules rules_;
  std::optional<std::size_t> budget_;
  std::optional<std::size_t> first_budget_ = budget_;
  std::shared_ptr<shared_account> shared_ = std::make_shared<shared_account>();
  std::size_t keep_free_bytes_;
};

std::unique_ptr<backing> make_paged_backing(const backing::setup& given);
std::unique_ptr<backing> make_segmented_backing(const backing::setup& given);

}  // namespace weir::detail
