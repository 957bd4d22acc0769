#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace weir::detail {

/// A `[memory]` or `[OutOfMemory]` event of PyTorch's profiler.
struct kineto_event {
  /// Whole microseconds and the rest, since one `double` cannot hold both.
  std::pair<std::int64_t, double> time;
  bool failed = false;
  std::int64_t device_type = 0;
  std::int64_t device_id = 0;
  std::int64_t bytes = 0;
  std::optional<std::int64_t> address;
  std::optional<std::int64_t> total_allocated;
  std::optional<std::int64_t> total_reserved;
};

/// Picks them out of a Chrome trace, in file order. Throws `bad_trace` with the line.
/// `json` is followed by `unpacked_file::padding` zero bytes.
std::vector<kineto_event> find_kineto_events(std::string_view json);

}  // namespace weir::detail
