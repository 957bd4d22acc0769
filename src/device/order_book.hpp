// For checked pools: which streams the program has put in order, by weir's own calls.
//
// It goes by what the program asked for and not by what has happened to finish, so a missing wait
// is found in every run. Where it cannot know, it takes the order as given.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>

#include "device/stream_state.hpp"

namespace weir::detail::order_book {

/// While there are none, nothing is noted.
inline std::atomic<std::uint32_t> watched_blocks{0};

[[nodiscard]] inline bool is_open() {
  return watched_blocks.load(std::memory_order_relaxed) != 0;
}

/// Until the result is destroyed, `report(offset)` is called for the first touch of the block by a
/// stream that is not ordered after `home` as it is now. It is called under the book's lock.
[[nodiscard]] std::shared_ptr<void> watch(const region& base, std::size_t block_offset,
                                          const stream_state& home,
                                          std::function<void(std::size_t)> report);

/// A null `waiter` is the host, and a null `source` is something that weir cannot see into.
void note_wait(const stream_state* waiter, const stream_state* source, epoch point);
void note_touch(const stream_state& on, const location& place);
void forget(const stream_state& gone) noexcept;

}  // namespace weir::detail::order_book

namespace weir::detail {

inline void note_touch(const stream_state& on, const location& place) {
  if (order_book::is_open()) [[unlikely]]
    order_book::note_touch(on, place);
}

inline void note_wait(const stream_state* waiter, const stream_state* source, epoch point) {
  if (order_book::is_open()) [[unlikely]]
    order_book::note_wait(waiter, source, point);
}

}  // namespace weir::detail
