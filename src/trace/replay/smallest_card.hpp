// The least memory in which an allocator finishes a run, found by replays.
#pragma once

#include <cstdint>
#include <optional>

#include "trace/replay/pool_replay.hpp"
#include "trace/replay/torch_replay.hpp"

namespace weir::detail {

struct memory_need {
  std::uint64_t peak_held_bytes = 0;  ///< With no limit.
  std::uint64_t card_bytes = 0;       ///< It finished in so much.
  /// A card that is smaller by this much failed, or is less than what is live.
  std::uint64_t precision_bytes = 0;
};

/// Each gives nothing for a run that is too large for any card.
std::optional<memory_need> need_of_the_pool(const whole_run& run, const history& past,
                                            placed_blocks* places = nullptr);
std::optional<memory_need> need_of_pytorch(const whole_run& run, const torch_replay& model,
                                           const torch_settings& settings,
                                           std::uint64_t known_to_fail = 0);

}  // namespace weir::detail
