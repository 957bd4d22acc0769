#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <weir/error.hpp>
#include <weir/pool.hpp>

#include "blocks/offset_allocator.hpp"
#include "blocks/runs.hpp"
#include "core/spin_lock.hpp"
#include "device/ledger.hpp"
#include "memory/pool/backing.hpp"
#include "memory/pool/layout.hpp"
#include "memory/pool/reuse_order.hpp"

namespace weir::detail {

/// How a block is placed.
enum class placing {
  usual,
  movable,  ///< As usual, in a segment of its own if it is large, and as planned before giving up.
  planned,  ///< Where `layout` puts it.
};

/// What a `weir::pool` and its buffers share. It owns itself, until the pool is destroyed and the
/// last buffer is freed. pool_state.cpp has the calls; pool_policy.cpp says what happens on a miss.
class alignas(64) pool_state final : public lender {
 public:
  static pool_state* make(device_state& device, const pool_options& options);
  pool_state(device_state& device, const pool_options& options);
  ~pool_state() override;

  /// Fills in `granted` unless `bytes` is 0. False if there is no memory.
  bool allocate(allocation& granted, std::size_t bytes, stream_state& on, std::size_t alignment);
  /// The same, for any request.
  bool allocate_unusual(allocation& granted, std::size_t bytes, stream_state& on,
                        std::size_t alignment, placing how = placing::usual);
  /// Frees on the stream of the allocation.
  void free_at_home(const allocation& held) noexcept;
  void free_on(const allocation& held, stream_state& other) noexcept;
  /// Frees on the stream of the allocation, whose epoch `covering` has the block's last use in it.
  void free_behind(const allocation& held, epoch covering) noexcept;
  void used_on(const allocation& held, stream_state& other);
  /// Describes why `allocate` failed. `why` replaces the pool's own advice.
  out_of_memory shortage(std::size_t bytes, stream_state* on, const std::string& why = "");
  pool_stats stats();
  void trim();
  void abandon() noexcept;

  void start_recording(const recording_options& options);
  void write_recording(bool stop);
  /// For a request that fails without an exception.
  void note_refusal(std::size_t bytes, stream_state& on);

  [[nodiscard]] device_state& device() const { return device_; }
  [[nodiscard]] memory kind() const { return backing_.kind(); }
  [[nodiscard]] std::size_t block_alignment() const { return block_alignment_; }
  [[nodiscard]] ledger& account() const { return *backing_.traits().account; }
  [[nodiscard]] resident_set& residents() const { return backing_.residents(); }
  [[nodiscard]] std::size_t limit_bytes() const { return backing_.rules().limit_bytes; }
  /// Fences the streams that have frees pending, here and in sibling pools, but waits for none.
  layout survey();
  std::optional<segment_id> segment_of(const allocation& held);

  std::size_t lendable_bytes() override;
  std::size_t lend(std::size_t bytes) override;

  /// Throws `weir::error` naming the first broken invariant.
  void check();

 private:
  using guard = std::unique_lock<spin_lock>;

  struct request {
    std::size_t size;
    std::size_t alignment;
    lane_id lane;
    sizing segment = sizing::generous;
  };

  block_id take_ready(const request& want) {
    order_.catch_up();
    return want.alignment == block_alignment_
               ? blocks_.take(want.size, want.lane)
               : blocks_.take_aligned(want.size, want.alignment, want.lane);
  }

  [[nodiscard]] std::size_t peak_live_bytes() const {
    return std::max(earlier_peak_bytes_, recent_peak_bytes_);
  }

  // These two are entered with the lock, and release it.
  bool allocate_locked(allocation& granted, std::size_t bytes, stream_state& on);
  void free_locked(const allocation& held) noexcept;

  void open_fast_path();
  block_id place_block(const request& want, placing how, guard& lock);
  void grant(allocation& granted, block_id id, std::size_t bytes, lane_id lane);
  lane_id lane_or_wait(stream_state& other, lane_id home, guard& lock) noexcept;
  void finish_free(const allocation& held, lane_id on, epoch covering, guard& lock) noexcept;
  void free_watched(const allocation& held, lane_id on, epoch covering) noexcept;
  void record(recorder::action what, const allocation& held, lane_id on) noexcept;
  void record_failure(const out_of_memory& failure, const stream_state& on,
                      bool write_now) noexcept;
  bool take_initial(std::size_t bytes);

  block_id find(const request& want, guard& lock);
  block_id take_from_other_streams(const request& want);
  block_id take_over_for_a_turn(const request& want);
  block_id take_another_streams_hole(const request& want);
  block_id take_behind_early_fence(const request& want);
  bool wait_for_backlog(const request& want, guard& lock);
  [[nodiscard]] bool growth_is_wasteful(std::size_t size) const;
  block_id take_behind_any_fence(const request& want);
  block_id grow(const request& want, patience limit);
  block_id start_segment(const request& want, std::size_t segment_bytes, sizing how);
  block_id claim(const std::optional<run>& place, const request& want);
  [[nodiscard]] std::optional<run> best_place(const request& want, patience limit, shelf_id first,
                                              shelf_id last) const;
  [[nodiscard]] patience patience_before_growth() const;
  [[nodiscard]] std::vector<event> host_waits_at(const std::optional<run>& place) const;

  layout survey(guard& lock);
  block_id find_planned(const request& want, guard& lock);
  [[nodiscard]] std::optional<run> start_of_empty_segment(std::size_t segment_bytes,
                                                          std::size_t size) const;

  out_of_memory describe_shortage(std::size_t bytes, stream_state* on, const std::string& why);
  [[nodiscard]] std::string advice(std::size_t bytes) const;

  bool make_room(std::size_t size, const std::optional<run>& place, guard& lock);
  bool borrow(std::size_t least, std::size_t wanted, guard& lock);
  std::size_t give_back(std::size_t bytes, const std::optional<run>& keep, guard& lock);
  [[nodiscard]] std::size_t returnable_bytes(const std::optional<run>& keep) const;
  [[nodiscard]] std::vector<event> frees_that_matter(std::size_t bytes,
                                                     const std::optional<run>& keep) const;
  [[nodiscard]] std::vector<run> returnable_runs(const std::optional<run>& keep) const;
  bool wait_unlocked(const std::vector<event>& waits, guard& lock);

  // All that an allocation or a free writes, outside blocks and lanes, shares one cache line.
  spin_lock lock_;
  bool abandoned_ = false;
  std::size_t live_bytes_ = 0;
  std::size_t recent_peak_bytes_ = 0;  // live, since a stream last began a turn
  offset_allocator blocks_;

  reuse_order order_;
  backing backing_;
  std::size_t earlier_peak_bytes_ = 0;
  std::size_t block_alignment_;
  /// Larger requests go to `allocate_unusual`; all do, if blocks need more than an offset, or
  /// if the resident set wants to hear of the next one.
  std::atomic<std::size_t> usual_bytes_{0};
  bool poisoned_;
  bool watched_;  // poisoned or recorded
  device_state& device_;
  std::shared_ptr<pool_state> self_;
  pool_stats stats_;
};

}  // namespace weir::detail
