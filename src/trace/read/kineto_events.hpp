#pragma once

#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "trace/read/file.hpp"
#include "trace/read/stack_table.hpp"

namespace weir::detail {

/// Whole microseconds and the rest, since one `double` cannot hold both.
using kineto_time = std::pair<std::int64_t, double>;

/// A `[memory]` or `[OutOfMemory]` event of PyTorch's profiler.
struct kineto_event {
  kineto_time time;
  std::uint64_t thread = 0;
  std::int64_t bytes = 0;
  std::int64_t address = 0;
  std::int64_t total_allocated = 0;  ///< `bytes`, if the event does not say.
  std::int64_t total_reserved = 0;
  std::int16_t device_type = 0;
  std::int16_t device_id = 0;
  bool failed = false;
  bool has_address = false;
};

/// An operator, a Python call or an annotation on the host.
struct kineto_span {
  kineto_time start;
  double microseconds = 0;
  std::uint64_t thread = 0;
  std::uint32_t frame = 0;  ///< In the table of stacks.
};

struct kineto_profile {
  std::deque<kineto_event> events;
  std::deque<kineto_span> spans;
};

/// Picks them out of a Chrome trace, in file order, holding only a little of the file at a time.
/// Without `names` it keeps no spans. Throws `bad_trace` with the line.
kineto_profile read_kineto_profile(unpacked_file& json, stack_table* names);

/// The spans around each of `events`, which are in time order.
std::vector<stack_id> stacks_around(const std::vector<const kineto_event*>& events,
                                    std::deque<kineto_span>& spans, stack_table& table);

}  // namespace weir::detail
