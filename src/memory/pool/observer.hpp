// What others can see of a pool. Addresses are made up where the back end hides them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <weir/error.hpp>

#include "core/sizes.hpp"

namespace weir::detail {

class graph_state;
class stream_state;

/// A block, or some memory.
struct pool_stretch {
  std::uint64_t address = 0;
  std::size_t bytes = 0;
  /// For a stitched block: the first addresses of the memory under it.
  std::vector<extent> pieces{};
};

struct pool_event : pool_stretch {
  enum kind : std::uint8_t { allocated, freed, held, released };

  kind what = allocated;
  // Only for the first two kinds.
  std::size_t asked_bytes = 0;
  const stream_state* stream = nullptr;
};

/// All that has memory, or would have after a wake.
struct pool_layout {
  struct block : pool_stretch {
    bool is_live = false;
    bool is_small = false;               ///< It lies among small blocks.
    const graph_state* graph = nullptr;  ///< That a free one is kept for.
  };

  std::vector<pool_stretch> held;
  std::vector<block> blocks;  ///< By address. A piece of a stitched block is not among them.
};

/// What there was beside a pool's live blocks, when a request failed.
struct room_figures {
  std::size_t room_bytes = 0;           ///< That it could still have taken.
  std::size_t beyond_budget_bytes = 0;  ///< Free on the device, but not allowed.
  std::size_t outside_bytes = 0;        ///< Of the device, and not in any pool of this process's.
  std::size_t graph_bytes = 0;          ///< Of its own, and kept for graphs.
};

/// Follows what a pool does, and has no say in it. All calls but the last come under the pool's
/// lock, and so in their true order.
class pool_observer {
 public:
  virtual ~pool_observer() = default;

  /// Otherwise it hears only of stitched blocks for sure, and the fast path stays open.
  [[nodiscard]] virtual bool needs_every_block() const { return true; }

  virtual void note_start(const pool_layout& /*before*/) {}
  /// It may throw `std::bad_alloc`, which `note_loss` then tells of.
  virtual void note(const pool_event& event) = 0;
  virtual void note_failure(const out_of_memory& /*failure*/, const stream_state& /*on*/,
                            const room_figures& /*room*/) {}
  virtual void note_loss() noexcept {}
  /// After each call of the pool's, without the lock. This is the place for what is slow. A call
  /// that throws for want of memory may be the program's last.
  virtual void follow_up(bool /*may_be_the_last*/) noexcept {}
};

}  // namespace weir::detail
