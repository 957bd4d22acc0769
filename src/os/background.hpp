// Threads that call a driver after the program has moved on.
#pragma once

#include <functional>
#include <memory>
#include <utility>

namespace weir::detail {

/// For a destructor's calls that a driver may hold until the whole device is idle, which can depend
/// on what the calling thread does next. `job` runs and ends on a thread of its own, and must not
/// throw. The caller waits a quarter of a second at most, so on an idle device the job is done when
/// this returns.
void run_aside(std::function<void()> job) noexcept;

/// As `std::make_shared`, for an object whose destructor makes such calls.
template <class Object, class... Arguments>
std::shared_ptr<Object> make_to_end_aside(Arguments&&... arguments) {
  return {new Object(std::forward<Arguments>(arguments)...),
          [](Object* ended) { run_aside([ended] { delete ended; }); }};
}

/// Starts a thread that the process's exit gives a moment to leave the driver. The job should end
/// soon once `process_is_exiting`. Throws `std::system_error` if there is no thread to be had.
void start_in_background(std::function<void()> job);

}  // namespace weir::detail
