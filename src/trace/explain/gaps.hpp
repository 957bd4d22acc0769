// What lies between the live blocks at one moment, and why a request did not fit there.
#pragma once

#include <cstdint>
#include <vector>

#include "core/address_ranges.hpp"
#include "trace/explain/explain.hpp"

namespace weir::detail {

struct segment_owner {
  std::uint16_t stream = 0;
  private_pool_id pool = 0;

  bool operator==(const segment_owner&) const = default;
};

using held_ranges = address_ranges<segment_owner>;

struct gap_survey {
  unused_memory unused;
  std::uint64_t largest_own = 0;
  std::uint64_t free_in_private_pools = 0;  ///< The asker's own too.
  std::uint64_t largest_once_frees_complete = 0;
};

/// As `asker` sees them. `live` is in any order.
gap_survey survey_gaps(const history& past, const held_ranges& held,
                       std::vector<const block_life*> live, moment when, segment_owner asker);

/// Sets the cause and the advice. `gaps` is null where nothing is known of them.
void judge_failure(const history& past, const gap_survey* gaps, explained_failure& failure);

}  // namespace weir::detail
