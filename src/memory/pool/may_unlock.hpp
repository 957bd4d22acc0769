#pragma once

#include <utility>

#include "core/locks.hpp"

namespace weir::detail {

/// The pool's lock, which the caller holds, with leave to release it for a while. Driver calls,
/// file writes and waits happen only inside `without`.
///
/// A function that takes one may return to a pool that other threads have changed, so ids of free
/// blocks and runs from before the call mean nothing after it. Any other keeps the lock throughout.
class may_unlock {
 public:
  explicit may_unlock(brief_lock& held) : lock_(&held) {}

  /// Gives what `slow()` does. The lock is held again afterwards, also if that throws.
  template <class Slow>
  auto without(Slow&& slow) const {  // NOLINT(modernize-use-nodiscard): it may be void
    lock_->unlock();
    const relock at_the_end{lock_};
    return std::forward<Slow>(slow)();
  }

 private:
  struct relock {
    brief_lock* lock;
    ~relock() { lock->lock(); }
  };

  brief_lock* lock_;
};

}  // namespace weir::detail
