// Windows ends a process by killing its other threads, wherever they are. With MinGW's runtime, one
// that is killed while it begins or ends hangs the process, and a DLL hears of the exit too late to
// wait for it. So there the caller waits for a thread to begin, and none ever ends: it takes
// another job instead.

#include "os/detached.hpp"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>
#include <utility>

#include "os/compiler.hpp"

namespace weir::detail {
namespace {

class lasting_threads {
 public:
  void run(std::function<void()> job) {
    const std::lock_guard lock(mutex_);
    if (jobs_.size() == free_) add_thread();
    jobs_.push_back(std::move(job));
    arrival_.notify_one();
  }

 private:
  void add_thread() {
    std::promise<void> beginning;
    const std::future<void> begun = beginning.get_future();
    std::thread(&lasting_threads::serve, this, std::move(beginning)).detach();
    ++free_;
    // No thread begins while a DLL is being loaded, and the caller may be that DLL.
    begun.wait_for(std::chrono::seconds(1));
  }

  [[noreturn]] void serve(std::promise<void> beginning) {
    beginning.set_value();
    for (std::unique_lock lock(mutex_);; ++free_) {
      arrival_.wait(lock, [&] { return !jobs_.empty(); });
      std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      --free_;
      lock.unlock();
      std::exchange(job, nullptr)();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable arrival_;
  std::deque<std::function<void()>> jobs_;
  std::size_t free_ = 0;  // never fewer than the jobs
};

}  // namespace

void run_detached(std::function<void()> job) {
  if (!on_windows) return std::thread(std::move(job)).detach();
  static auto* const all = new lasting_threads;
  all->run(std::move(job));
}

}  // namespace weir::detail
