#pragma once

#include <memory>

#include <weir/pool.hpp>

#include "blocks/offset_allocator.hpp"
#include "core/address_table.hpp"
#include "memory/pool/allocation_fields.hpp"
#include "memory/pool/backing.hpp"
#include "memory/pool/gap_tracker.hpp"
#include "memory/pool/labels.hpp"
#include "memory/pool/observer.hpp"
#include "memory/pool/stitcher.hpp"
#include "memory/pool/stream_order.hpp"
#include "memory/pool/transit.hpp"

namespace weir::detail {

enum class wakefulness : std::uint8_t {
  awake,     ///< Though pages that lie wholly under live blocks may sleep.
  closing,   ///< A wake waits for the slow calls. New ones hold back, but only for a moment.
  changing,  ///< A wake is under way and waits for no stream. Callers wait for the outcome.
  asleep,    ///< Nothing is handed out or given back.
};

/// All that the pool's lock guards.
struct pool_parts {
  pool_parts(device_state& owner, const pool_options& options)
      : order(blocks, stats, owner,
              options.kind == memory::device || options.kind == spill_memory
                  ? reuse_rule::in_stream_order
                  : reuse_rule::once_finished),
        source(backing::make({blocks, stats, observers, under_way}, owner, options)),
        gaps(std::make_shared<gap_tracker>(blocks, order, observers, source->rules(),
                                           source->pages())),
        stitches(blocks, order, *source, under_way),
        device(owner) {}

  /// The pieces of a stitched block, or else just `first`, which is the allocation's.
  [[nodiscard]] std::span<const block_id> blocks_of(const allocation& held,
                                                    const block_id& first) const {
    if (view_of(held) == no_view) return {&first, 1};
    return source->views()[view_of(held)].pieces;
  }
  /// Where the block, or each piece of a stitched one, lies. Nothing if it has been freed.
  [[nodiscard]] std::vector<run> place_of(const allocation& held) const;
  [[nodiscard]] pool_event event_of(pool_event::kind what, const allocation& held,
                                    stream_id on) const;

  [[nodiscard]] bool sleeps(const allocation& held) const;
  void free_asleep(const allocation& held) noexcept;
  /// Throws `weir::error` if it is asleep.
  void await_being_awake(may_unlock lock) const;

  void repair_after_fork() noexcept;
  /// Throws `weir::error` naming the first broken invariant.
  void check() const;

  wakefulness mode = wakefulness::awake;
  pool_stats stats;
  offset_allocator blocks;
  observer_list observers;
  stream_order order;
  transit under_way;
  std::unique_ptr<backing> source;
  std::shared_ptr<gap_tracker> gaps;
  stitcher stitches;
  /// Of the search that holds the lock. It is kept so that a warm pool does not use the heap.
  std::vector<block_id> seeds;
  address_table<label> labels;  ///< By the id of a live block.
  /// Freed while they slept. Their blocks stay live until a wake.
  std::vector<allocation> freed_asleep;
  /// Places that another process has mapped, whose pages no sleep may take.
  std::vector<std::weak_ptr<const std::vector<run>>> kept_awake;

  device_state& device;
  const lender* self = nullptr;  ///< What the ledger knows this pool as.
  /// For the advice after a failure: the driver refused the last growth, though there was room.
  bool driver_refused = false;
};

}  // namespace weir::detail
