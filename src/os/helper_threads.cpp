#include "os/helper_threads.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "core/locks.hpp"
#include "os/detached.hpp"
#include "os/system.hpp"

namespace weir::detail {
namespace {

/// Waking a thread takes about this long, so a helper looks for the next job before it sleeps.
constexpr std::chrono::microseconds helper_patience{100};

std::size_t usable_cores() {
  const std::size_t allowed = os::allowed_cores();
  return allowed != 0 ? allowed : std::max(std::thread::hardware_concurrency(), 1U);
}

class helper_threads {
 public:
  void run(std::size_t wanted, void (*work)(void*), void* context) {
    const std::unique_lock turn(one_job_, std::try_to_lock);
    if (!turn) return work(context);
    const int offered = start_threads(wanted);
    work_ = work;
    context_ = context;
    finished_ = 0;
    seats_ = offered;
    for (int i = 0; i < offered; ++i) seats_.notify_one();
    work(context);
    const int taken = offered - seats_.exchange(0);
    for (unsigned round = 0; finished_ != taken; ++round) back_off(round);
  }

  void repair_after_fork() {
    started_ = 0;
    seats_ = 0;
  }

 private:
  int start_threads(std::size_t wanted) {
    try {
      for (; started_ < std::min(wanted, most_); ++started_) run_detached([this] { serve(); });
    } catch (const std::exception&) {
      most_ = started_;
    }
    return static_cast<int>(std::min(wanted, started_));
  }

  [[noreturn]] void serve() {
    for (auto idle_since = std::chrono::steady_clock::now();;) {
      if (int free = seats_; free != 0 && seats_.compare_exchange_weak(free, free - 1)) {
        work_(context_);
        ++finished_;
      } else if (std::chrono::steady_clock::now() - idle_since < helper_patience) {
        std::this_thread::yield();
        continue;
      } else {
        seats_.wait(0);  // With MinGW this can miss a job, which the caller then does alone.
      }
      idle_since = std::chrono::steady_clock::now();
    }
  }

  long_lock one_job_;
  std::size_t most_ = usable_threads() - 1;
  std::size_t started_ = 0;
  void (*work_)(void*) = nullptr;
  void* context_ = nullptr;
  std::atomic<int> seats_{0};
  std::atomic<int> finished_{0};
  fork_watch watch_{this, repair_only<helper_threads>};
};

}  // namespace

std::size_t usable_threads() noexcept {
  static const std::size_t cores = usable_cores();
  return cores;
}

void run_with_helpers(std::size_t helpers, void (*work)(void*), void* context) noexcept {
  // Never destroyed, since its threads never end.
  static auto* const only = new (std::nothrow) helper_threads;
  if (helpers == 0 || only == nullptr) return work(context);
  only->run(helpers, work, context);
}

}  // namespace weir::detail
