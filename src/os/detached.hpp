#pragma once

#include <functional>

namespace weir::detail {

/// Runs `job` on a thread that nobody waits for. Throws `std::system_error` if there is none.
void run_detached(std::function<void()> job);

}  // namespace weir::detail
