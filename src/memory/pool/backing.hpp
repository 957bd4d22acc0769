#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <weir/pool.hpp>

#include "blocks/offset_allocator.hpp"
#include "blocks/runs.hpp"
#include "device/backend.hpp"
#include "memory/pool/growth_rules.hpp"
#include "memory/pool/recorder.hpp"
#include "memory/pool/resident_set.hpp"

namespace weir::detail {

/// The driver's memory under a pool, kept within the budget and the device's ledger: the committed
/// pages of a reserved range where there is virtual memory, and separate segments elsewhere.
/// It knows nothing of streams, so it gives back only idle blocks. The caller holds the lock.
class backing {
 public:
  backing(offset_allocator& blocks, pool_stats& stats, device_state& device,
          const pool_options& options);

  [[nodiscard]] const memory_traits& traits() const { return traits_; }
  [[nodiscard]] memory kind() const { return kind_; }
  [[nodiscard]] const growth_rules& rules() const { return rules_; }
  [[nodiscard]] bool paged() const { return rules_.paged(); }
  [[nodiscard]] const std::optional<std::size_t>& budget() const { return budget_; }
  [[nodiscard]] std::size_t budget_left() const;
  /// What this pool may still take from the ledger. It can be negative.
  [[nodiscard]] std::int64_t ledger_left() const;
  /// Whether the last growth failed in the driver, and not for want of room.
  [[nodiscard]] bool refused() const { return refused_; }
  [[nodiscard]] region* base(segment_id id) const { return held_->regions[id].get(); }
  /// Nothing if the region is not the pool's any more.
  [[nodiscard]] std::optional<segment_id> segment_of(const region* base) const;
  [[nodiscard]] resident_set& residents() const { return *held_->residents; }
  /// Made up where the back end hides addresses.
  [[nodiscard]] std::uint64_t recorded_address(segment_id id) const;
  /// Owns the regions and their charge in the ledger.
  [[nodiscard]] std::shared_ptr<void> ownership() const { return held_; }

  /// What must be taken from the driver to put a block at `place`, or else in new memory.
  [[nodiscard]] std::size_t missing_bytes(const std::optional<run>& place, std::size_t size) const;
  [[nodiscard]] bool has_room(std::size_t bytes) const { return bytes <= room(); }

  // Each of these three returns false or nothing, with no change, if there is no memory for it.

  /// Reserves more addresses, enough for a block.
  bool add_range(std::size_t size, std::size_t alignment);
  /// Commits the pages that `place` lacks, which become idle blocks to be carved.
  bool commit(const run& place);
  /// Allocates a segment that starts with room for the block, and gives its idle block.
  block_id add_segment(std::size_t size, std::size_t alignment, sizing how);

  /// The parts of a free stretch that could go back to the driver, without touching `keep`.
  [[nodiscard]] std::array<extent, 2> returnable(const run& free,
                                                 const std::optional<run>& keep) const;
  /// Gives back about `bytes` of idle memory outside `keep`. Returns how much it gave.
  std::size_t give_back(std::size_t bytes, const std::optional<run>& keep);
  /// Frees the segments that `give_back` has set aside. It unlocks meanwhile, since a driver may
  /// wait for the whole device then.
  void release_retired(std::unique_lock<spin_lock>& lock);
  /// Waits, unlocked, if another thread is doing that. Returns whether it waited.
  bool await_releases(std::unique_lock<spin_lock>& lock);

  /// Null unless the pool is being recorded.
  std::unique_ptr<recorder> recording;

 private:
  struct holdings {
    holdings(device_state& owner, ledger& account, const keep_limits& keep);
    ~holdings();

    std::shared_ptr<device_state> device;
    ledger& account;
    std::shared_ptr<resident_set> residents;
    std::size_t bytes = 0;  // retired segments too, until the driver has them back
    std::vector<std::unique_ptr<region>> regions;  // by segment
  };

  /// Pages to commit under one vacant block.
  struct gap {
    block_id id;
    extent pages;
  };

  [[nodiscard]] std::size_t room() const;
  [[nodiscard]] extent pages_under(block_id id, const run& place) const;
  bool commit_gaps(segment_id segment, const std::vector<gap>& gaps);
  block_id enter(std::unique_ptr<region> memory, offset_allocator::segment shape, shelf_id state);
  template <class Take>
  bool charged(std::size_t bytes, Take take);
  void note_held(segment_id segment, extent part) const;
  void record(recorder::action what, segment_id segment, extent part) const;
  void decommit(region& range, extent pages) const;
  void discharge(std::size_t bytes);

  std::shared_ptr<holdings> held_;
  offset_allocator& blocks_;
  pool_stats& stats_;
  memory kind_;
  bool driver_allocated_;
  memory_traits traits_;
  std::optional<std::size_t> budget_;
  growth_rules rules_;
  std::size_t page_;
  std::size_t keep_free_;
  std::vector<std::unique_ptr<region>> retired_;
  std::size_t retired_bytes_ = 0;
  std::atomic<unsigned> releasing_{0};  // threads
  bool refused_ = false;
};

}  // namespace weir::detail
