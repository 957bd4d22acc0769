#pragma once

#include <functional>
#include <string_view>

#include <weir/api.h>

namespace weir {

enum class log_level {
  info,     ///< Kernel stacks were reserved, or a buffer came back to the device.
  warning,  ///< A buffer went to the host, memory may be paged out, or a free was not made.
};

/// Gets one line without its line end, on any thread. What it throws is dropped. It may read
/// statistics, but must not move buffers or reserve stacks.
using log_sink = std::function<void(log_level, std::string_view)>;

/// Replaces the process's sink. There is none at first, and an empty one silences weir again.
WEIR_API void set_log_sink(log_sink sink);

}  // namespace weir
