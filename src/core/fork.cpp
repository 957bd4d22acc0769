#include "core/fork.hpp"

#include <mutex>

#include "core/locks.hpp"

namespace weir::detail {
namespace {

spin_lock watch_list_lock;
fork_watch* first_watch = nullptr;

}  // namespace

fork_watch::fork_watch(void* object, const actions& to_take) noexcept
    : object_(object), actions_(to_take) {
  const std::lock_guard lock(watch_list_lock);
  next_ = first_watch;
  if (next_ != nullptr) next_->previous_ = this;
  first_watch = this;
}

fork_watch::~fork_watch() {
  const std::lock_guard lock(watch_list_lock);
  (previous_ != nullptr ? previous_->next_ : first_watch) = next_;
  if (next_ != nullptr) next_->previous_ = previous_;
}

bool fork_watch::lock_soon() const noexcept {
  constexpr unsigned rounds = 48;  // about a millisecond
  for (unsigned round = 0; round < rounds; ++round) {
    if (actions_.try_lock == nullptr || actions_.try_lock(object_)) return true;
    back_off(round);
  }
  return false;
}

void fork_watch::unlock_up_to(const fork_watch* end) noexcept {
  for (const fork_watch* each = first_watch; each != end; each = each->next_) {
    if (each->actions_.unlock != nullptr) each->actions_.unlock(each->object_);
  }
  watch_list_lock.unlock();
}

// The list knows nothing of the order in which locks nest. A lock that does not come may be held
// by a thread that waits for one taken here, so then all are released and taken again.
void fork_watch::before_fork() noexcept {
  for (unsigned attempt = 0;; ++attempt) {
    watch_list_lock.lock();
    const fork_watch* next = first_watch;
    while (next != nullptr && next->lock_soon()) next = next->next_;
    if (next == nullptr) return;
    unlock_up_to(next);
    back_off(attempt, 0);
  }
}

void fork_watch::after_fork_in_parent() noexcept {
  unlock_up_to(nullptr);
}

void fork_watch::after_fork_in_child() noexcept {
  ++current_generation;
  unlock_up_to(nullptr);
  for (const fork_watch* each = first_watch; each != nullptr; each = each->next_) {
    if (each->actions_.repair != nullptr) each->actions_.repair(each->object_);
  }
}

}  // namespace weir::detail
