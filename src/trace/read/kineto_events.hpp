#pragma once

#include <cstdint>
#include <deque>
#include <utility>

#include "trace/read/file.hpp"

namespace weir::detail {

/// A `[memory]` or `[OutOfMemory]` event of PyTorch's profiler.
struct kineto_event {
  /// Whole microseconds and the rest, since one `double` cannot hold both.
  std::pair<std::int64_t, double> time;
  std::int64_t bytes = 0;
  std::int64_t address = 0;
  std::int64_t total_allocated = 0;  ///< `bytes`, if the event does not say.
  std::int64_t total_reserved = 0;
  std::int16_t device_type = 0;
  std::int16_t device_id = 0;
  bool failed = false;
  bool has_address = false;
};

/// Picks them out of a Chrome trace, in file order, holding only a little of the file at a time.
/// Throws `bad_trace` with the line.
std::deque<kineto_event> find_kineto_events(unpacked_file& json);

}  // namespace weir::detail
