// All that a trace tells of one device, for explaining it. Replay needs only `trace`.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/sizes.hpp"
#include "trace/read/stack_table.hpp"
#include "trace/read/torch_settings.hpp"

namespace weir::detail {

/// Counts allocations, frees and failures, from 1. What is older than the trace happened at 0.
using moment = std::uint32_t;
inline constexpr moment never = std::numeric_limits<moment>::max();

/// Numbers the pools of graphs and `MemPool`s from 1.
using private_pool_id = std::uint16_t;

struct block_life {
  std::uint64_t address = 0;  ///< 0 if it is not known.
  std::uint64_t bytes = 0;
  moment born = 0;
  moment given_back = never;  ///< By the program. It may then wait for other streams.
  moment died = never;
  stack_id stack = 0;
  std::uint16_t stream = 0;
  std::uint16_t freed_on = 0;
  private_pool_id pool = 0;

  [[nodiscard]] bool is_live_at(moment now) const { return born <= now && now < died; }
};

/// The allocator took memory from the driver, or gave it back.
struct holding_change {
  moment from = 0;  ///< The first event that saw it.
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
  std::uint16_t stream = 0;
  bool taken = true;
  bool in_pages = false;  ///< It joins its neighbours.
  private_pool_id pool = 0;
  stack_id stack = 0;
  std::optional<bool> for_small_blocks{};
};

struct failed_request {
  moment when = 0;
  std::uint64_t bytes = 0;
  std::uint16_t stream = 0;
  stack_id stack = 0;
  private_pool_id pool = 0;
  // What the allocator itself said.
  std::optional<std::uint64_t> available_bytes{};  ///< That it could still have taken.
  std::optional<std::uint64_t> largest_free_bytes{};
  std::optional<std::uint64_t> pending_bytes{};
  std::optional<std::uint64_t> free_bytes{};
  std::uint64_t beyond_budget_bytes = 0;         ///< Free on the device, but not allowed.
  std::optional<std::uint64_t> outside_bytes{};  ///< Of the device, and not the allocator's.
  std::uint64_t graph_bytes = 0;                 ///< Free, but kept for graphs.
};

/// What the text of an error, or of `memory_summary()`, says.
struct reported_figures {
  using figure = std::optional<std::uint64_t>;

  std::string platform = "CUDA";  ///< Or HIP, XPU, NPU or RMM.
  std::int64_t device = 0;
  bool is_a_failure = true;
  bool is_of_weir = false;
  bool is_from_windows = false;
  figure requested_bytes{};
  figure capacity_bytes{};
  figure free_bytes{};  ///< On the device.
  figure allowed_bytes{};
  figure live_bytes{};
  figure held_bytes{};
  figure others_bytes{};  ///< Of the other processes that it names.
  // Only a summary has these.
  figure peak_live_bytes{};
  figure peak_held_bytes{};
  figure split_bytes{};
  std::uint64_t earlier_failures = 0;

  [[nodiscard]] std::uint64_t outside_bytes() const {
    return free_bytes && held_bytes ? excess(capacity_bytes.value_or(0), *free_bytes + *held_bytes)
                                    : 0;
  }
  [[nodiscard]] std::uint64_t beyond_the_limit() const {
    return allowed_bytes
               ? excess(free_bytes.value_or(0), excess(*allowed_bytes, held_bytes.value_or(0)))
               : 0;
  }
  bool operator==(const reported_figures&) const = default;
};

struct device_summary {
  std::int64_t device = 0;
  std::size_t allocations = 0;
  std::size_t peak_live_bytes = 0;
  std::optional<std::size_t> peak_held_bytes;
  std::size_t failures = 0;
};

/// What a program's annotations mark once in each step, from the surest.
enum class step_mark : std::uint8_t { profiler_step, optimizer_step, zero_grad, next_batch };

struct history {
  moment events = 0;
  std::vector<block_life> blocks;
  std::vector<failed_request> failures;
  std::vector<reported_figures> messages;  ///< A log has these, and nothing else.
  stack_table stacks;
  /// For each event, since the first. Empty if the trace has no times.
  std::vector<float> seconds;

  std::map<step_mark, std::vector<moment>> step_marks;

  /// Snapshots and weir's recordings tell where the allocator's memory lies.
  bool knows_holdings = false;
  std::vector<holding_change> holdings;
  /// Profiles tell only how much it is, from each moment on.
  std::vector<std::pair<moment, std::uint64_t>> held_totals;
  /// The true extents of the blocks that a snapshot has at its dump, by address.
  std::unordered_map<std::uint64_t, std::uint64_t> last_extents;
  /// Where the memory of weir's stitched blocks lies, by their place in `blocks`.
  std::unordered_map<std::size_t, std::vector<extent>> pieces;
  std::uint64_t granule = 1;  ///< Requests are rounded up to this.

  /// Of the allocator, if that was PyTorch's. A profile does not tell them, and gets the defaults.
  std::optional<torch_settings> settings;
  bool by_weir = false;
  /// Expandable segments, or a pool with pages.
  bool in_pages = false;
  bool could_use_pages = false;
  std::string hardware;
  /// What was outside the allocator before its first block.
  std::optional<std::uint64_t> context_bytes;
  /// Those that a program has made as a `MemPool`, and which may so have an allocator of their own.
  std::vector<private_pool_id> users_pools;
  std::size_t dropped_events = 0;
  std::vector<device_summary> other_devices;

  /// Calls `visit(extent)` for where the memory of one of `blocks` lies: once, unless it is
  /// stitched.
  template <class Visit>
  void for_each_piece(const block_life& block, Visit visit) const {
    const auto found = pieces.find(static_cast<std::size_t>(&block - blocks.data()));
    if (found == pieces.end()) return visit(extent{block.address, block.address + block.bytes});
    std::uint64_t left = block.bytes;
    for (const extent& part : found->second) {
      const std::uint64_t bytes = std::min<std::uint64_t>(part.size(), left);
      visit(extent{part.begin, part.begin + bytes});
      left -= bytes;
    }
  }
};

/// The allocations and frees of a history, in order.
class block_order {
 public:
  explicit block_order(const history& past);

  /// Calls `born(index)` or `died(index)` for the event's block, or for each older one at 0.
  template <class Born, class Died>
  void visit(moment when, Born born, Died died) const {
    if (when == 0) {
      for (const std::uint32_t each : older_) born(each);
    } else if (const std::uint32_t coded = events_[when]; coded != no_change) {
      coded % 2 == 0 ? born(coded / 2) : died(coded / 2);
    }
  }

 private:
  static constexpr std::uint32_t no_change = UINT32_MAX;

  std::vector<std::uint32_t> older_;
  std::vector<std::uint32_t> events_;
};

/// Gives the blocks and requests without a stack that of a backward pass, if that is what they are.
void name_empty_stacks(history& past);

/// Forgets what the allocator held if that was ever less than what was live, as in a history that
/// was told to leave out segments.
void forget_incomplete_holdings(history& past);

}  // namespace weir::detail
