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

namespace weir::detail {

/// Counts allocations, frees and failures, from 1. What is older than the trace happened at 0.
using moment = std::uint32_t;
inline constexpr moment never = std::numeric_limits<moment>::max();

/// Both are 0 where there is none.
using stack_id = std::uint32_t;
using site_id = std::uint32_t;

struct block_life {
  std::uint64_t address = 0;  ///< 0 if it is not known.
  std::uint64_t bytes = 0;
  moment born = 0;
  moment given_back = never;  ///< By the program. It may then wait for other streams.
  moment died = never;
  stack_id stack = 0;
  std::uint16_t stream = 0;
  std::uint16_t freed_on = 0;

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
};

struct failed_request {
  moment when = 0;
  std::uint64_t bytes = 0;
  std::uint16_t stream = 0;
  stack_id stack = 0;
  // What the allocator itself said.
  std::optional<std::uint64_t> available_bytes{};  ///< That it could still have taken.
  std::optional<std::uint64_t> largest_free_bytes{};
  std::optional<std::uint64_t> pending_bytes{};
  std::optional<std::uint64_t> free_bytes{};
};

struct device_summary {
  std::int64_t device = 0;
  std::size_t allocations = 0;
  std::size_t peak_live_bytes = 0;
  std::optional<std::size_t> peak_held_bytes;
};

struct call_stack {
  site_id site = 0;
  std::vector<std::uint32_t> frames;  ///< From the innermost.
};

/// Call stacks and labels, each kept once.
class stack_table {
 public:
  /// A frame of Python or C++. A label is a frame with only a name.
  std::uint32_t add_frame(std::string_view file, std::int64_t line, std::string_view name);
  stack_id add_stack(const std::vector<std::uint32_t>& frames);
  stack_id add_label(std::string_view label);

  [[nodiscard]] const std::vector<call_stack>& stacks() const { return stacks_; }
  [[nodiscard]] const std::vector<std::string>& frames() const { return frames_; }
  [[nodiscard]] const std::vector<std::string>& sites() const { return sites_; }
  [[nodiscard]] bool is_native(std::uint32_t frame) const {
    return owners_[frame] == owner::native;
  }
  [[nodiscard]] site_id site_of(stack_id stack) const { return stacks_[stack].site; }

 private:
  /// From the best name for a site to the worst.
  enum class owner : std::uint8_t { user, backward_pass, library, framework, native };

  static owner owner_of(std::string_view file, std::string_view name);
  site_id choose_site(const std::vector<std::uint32_t>& frames);

  std::vector<call_stack> stacks_{1};
  std::vector<std::string> frames_;
  std::vector<owner> owners_;
  std::vector<std::string> sites_{"(no stack or label)"};
  std::unordered_map<std::string, std::uint32_t> frame_ids_;
  std::unordered_map<std::string, site_id> site_ids_;
  std::map<std::vector<std::uint32_t>, stack_id> stack_ids_;
  std::unordered_map<std::string, stack_id> label_ids_;
};

struct history {
  moment events = 0;
  std::vector<block_life> blocks;
  std::vector<failed_request> failures;
  stack_table stacks;
  /// For each event, since the first. Empty if the trace has no times.
  std::vector<float> seconds;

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

  bool by_weir = false;
  /// Expandable segments, or a pool with pages.
  bool in_pages = false;
  bool could_use_pages = false;
  std::string hardware;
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

}  // namespace weir::detail
