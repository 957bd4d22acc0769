// Where a trace's memory went. docs/explain.md defines each figure.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "trace/read/history.hpp"
#include "trace/read/trace.hpp"

namespace weir::detail {

struct site_share {
  site_id site = 0;
  std::uint64_t bytes = 0;
  std::size_t blocks = 0;
};

/// Held memory that the program cannot use.
struct unused_memory {
  std::uint64_t rounding_bytes = 0;
  std::uint64_t split_bytes = 0;
  std::uint64_t cached_bytes = 0;
  std::uint64_t other_stream_bytes = 0;
  std::uint64_t pending_bytes = 0;

  [[nodiscard]] std::uint64_t free_bytes() const {
    return split_bytes + cached_bytes + other_stream_bytes;
  }
};

/// Just after one event.
struct memory_state {
  moment when = 0;
  std::uint64_t traced_bytes = 0;
  std::uint64_t older_bytes = 0;
  std::optional<std::uint64_t> held_bytes;
  std::optional<unused_memory> unused;
};

enum class oom_cause { capacity, fragmentation, streams, unknown };

struct explained_failure {
  failed_request request;  ///< With what could be worked out filled in.
  memory_state state;
  oom_cause cause = oom_cause::unknown;
  std::string advice;
};

struct growing_site {
  site_id site = 0;
  std::uint64_t bytes_each_iteration = 0;
  std::uint64_t last_bytes = 0;
};

struct growth_by_site {
  std::size_t iterations = 0;  ///< 0 if nothing repeats.
  std::vector<growing_site> sites;
};

struct found_budget {
  std::uint64_t bytes = 0;
  /// A budget that is smaller by this much failed, or is less than what is live.
  std::uint64_t precision_bytes = 0;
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

struct explanation {
  memory_state peak;
  memory_state end;
  std::vector<site_share> peak_by_site;
  std::vector<site_share> older_by_site;  ///< At the peak.
  std::uint64_t older_bytes_at_start = 0;
  std::uint64_t peak_with_older_bytes = 0;
  std::optional<std::uint64_t> peak_held_bytes;
  std::vector<explained_failure> failures;
  growth_by_site growing;
  std::optional<found_budget> budget;
  /// What the trace cannot tell, in sentences.
  std::vector<std::string> limits;
  /// For each event from 0, older blocks included. `held` is empty if it is not known.
  std::vector<std::uint64_t> live;
  std::vector<std::uint64_t> held;
};

/// Blocks of a static problem get the addresses that weir's pool gives them.
explanation explain(const trace& recorded, history& past);

// Its parts.

/// Fills in the states, the curves and the failures.
void follow_memory(const trace& recorded, const history& past, const block_order& order,
                   explanation& found);
growth_by_site find_growth(const history& past, const block_order& order);
/// Where weir's pool puts each block when it has no budget, as in a `history`.
struct placed_blocks {
  std::vector<std::uint64_t> addresses;
  decltype(history::pieces) pieces;
};
/// Nothing if `sim` is too small. It fills in `places`, if that is given.
std::optional<found_budget> find_smallest_budget(const history& past, const block_order& order,
                                                 placed_blocks* places);

const char* name_of(oom_cause cause);

}  // namespace weir::detail
