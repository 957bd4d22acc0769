#pragma once

#include <cstddef>

namespace weir::detail {

/// The cores that the process could use when this was first asked.
std::size_t usable_threads() noexcept;

/// Calls `work(context)` on this thread, and on as many of `helpers` others as are free and arrive
/// before it is done. So the calls must share the job out among themselves, and must not throw.
/// Returns when all have. It allocates only to start a thread, once for each core.
void run_with_helpers(std::size_t helpers, void (*work)(void*), void* context) noexcept;

template <class Work>
void run_with_helpers(std::size_t helpers, Work work) noexcept {
  run_with_helpers(
      helpers, [](void* each) { (*static_cast<Work*>(each))(); }, &work);
}

}  // namespace weir::detail
