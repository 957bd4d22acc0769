#pragma once

#include <memory>

#include <weir/pool.hpp>

#include "blocks/offset_allocator.hpp"
#include "memory/pool/backing.hpp"
#include "memory/pool/gap_tracker.hpp"
#include "memory/pool/observer.hpp"
#include "memory/pool/stitcher.hpp"
#include "memory/pool/stream_order.hpp"
#include "memory/pool/transit.hpp"

namespace weir::detail {

/// All that the pool's lock guards.
struct pool_parts {
  pool_parts(device_state& owner, const pool_options& options, const lender& as_lender)
      : order(blocks, stats, owner,
              options.kind == memory::device || options.kind == spill_memory
                  ? reuse_rule::in_stream_order
                  : reuse_rule::once_finished),
        source(backing::make({blocks, stats, observers, under_way}, owner, options)),
        gaps(std::make_shared<gap_tracker>(blocks, order, observers, source->rules(),
                                           source->pages())),
        stitches(blocks, order, *source, under_way),
        device(owner),
        self(as_lender) {}

  void repair_after_fork() noexcept;
  /// Throws `weir::error` naming the first broken invariant.
  void check() const;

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

  device_state& device;
  const lender& self;  ///< What the ledger knows this pool as.
  /// For the advice after a failure: the driver refused the last growth, though there was room.
  bool driver_refused = false;
};

}  // namespace weir::detail
