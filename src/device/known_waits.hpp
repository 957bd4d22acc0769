#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "core/locks.hpp"
#include "core/wait_table.hpp"

namespace weir::detail {

/// A stream's `wait_table`, for any thread.
class known_waits {
 public:
  using stream_name = wait_table::stream_name;

  [[nodiscard]] std::optional<epoch> covering(stream_name other, epoch needed) const {
    const std::lock_guard lock(lock_);
    return table_.covering(other, needed);
  }

  void add(stream_name other, const known_waits& others_waits, epoch through, epoch now) {
    const std::scoped_lock lock(lock_, others_waits.lock_);
    table_.add(other, others_waits.table_, through, now);
    changes_.store(table_.changes(), std::memory_order_release);
  }

  /// Brings a copy up to date. Without leave to use the heap, it may leave the copy as it is.
  void copy_to(wait_table& copy, bool may_use_the_heap) const {
    if (copy.changes() == changes_.load(std::memory_order_acquire)) return;
    const std::lock_guard lock(lock_);
    if (may_use_the_heap || copy.has_room_for(table_)) copy = table_;
  }

 private:
  wait_table table_;
  std::atomic<std::uint64_t> changes_{0};
  mutable brief_lock lock_;
};

}  // namespace weir::detail
