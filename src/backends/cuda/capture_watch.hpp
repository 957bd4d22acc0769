#pragma once

#include <mutex>
#include <unordered_set>

#include "core/locks.hpp"

namespace weir::detail {

class cuda_stream;

/// For drivers whose `events_spoil_captures`: all their streams in the process, to ask whether any
/// is being captured.
class capture_watch {
 public:
  static capture_watch& instance();

  void add(const cuda_stream& stream);
  void remove(const cuda_stream& stream) noexcept;

  /// The result owns the lock only if no capture is known of, and none is declared while it does.
  [[nodiscard]] std::unique_lock<long_lock> while_there_is_none();
  /// Call after declaring a capture, and before it begins.
  void await_questions() { const std::lock_guard lock(lock_); }

 private:
  long_lock lock_;
  std::unordered_set<const cuda_stream*> streams_;
};

}  // namespace weir::detail
