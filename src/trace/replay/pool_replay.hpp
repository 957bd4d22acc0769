// Plays a history on weir's pool, on `sim`.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "trace/replay/whole_run.hpp"

namespace weir::detail {

/// Where the pool puts each block, as in a `history`.
struct placed_blocks {
  std::vector<std::uint64_t> addresses;
  decltype(history::pieces) pieces;
};

/// Fills in `places`, if that is given.
run_outcome play_on_the_pool(const whole_run& run, const history& past,
                             std::optional<std::uint64_t> budget,
                             caught_failures caught = caught_failures::left_out,
                             placed_blocks* places = nullptr);

}  // namespace weir::detail
