#include "os/process_exit.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <utility>

#include "core/fork.hpp"

namespace weir::detail {
namespace {

std::atomic<bool> exiting{false};

struct kept_object {
  std::shared_ptr<void> object;
  kept_object* next;
};

std::atomic<kept_object*> kept{nullptr};

struct exit_notice {
  ~exit_notice() { exiting = true; }
};

bool on_main_thread() {
#if defined(__APPLE__)
  return pthread_main_np() != 0;
#else
  return gettid() == getpid();
#endif
}

// A driver may register exit handlers at any time, and those then run before ours. But the main
// thread's `thread_local` objects are destroyed before every exit handler and static object.
bool watch_main_thread() {
  if (!on_main_thread()) return false;
  thread_local const exit_notice notice;
  return true;
}

[[maybe_unused]] const bool watching_from_the_start = watch_main_thread();

// Here, because every program that uses weir links this file.
[[maybe_unused]] const int watching_forks = pthread_atfork(
    fork_watch::before_fork, fork_watch::after_fork_in_parent, fork_watch::after_fork_in_child);

}  // namespace

bool process_is_exiting() noexcept {
  return exiting.load(std::memory_order_relaxed);
}

void keep_until_exit(std::shared_ptr<void> object) noexcept {
  // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): letting go would be worse than ending here
  auto* const added = new kept_object{std::move(object), nullptr};
  added->next = kept.exchange(added);
}

void watch_for_exit() {
  watch_main_thread();
  std::atexit([] { exiting = true; });
}

}  // namespace weir::detail
