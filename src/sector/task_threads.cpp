#include "sector/task_threads.hpp"

#include <algorithm>
#include <atomic>
#include <exception>

namespace weir::detail {

task_threads::task_threads(std::size_t count) {
  try {
    while (threads_.size() < count) threads_.emplace_back(&task_threads::serve, this);
  } catch (...) {
    stop();
    throw;
  }
}

void task_threads::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& each : threads_) each.join();
}

void task_threads::serve() {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return stopping_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    std::packaged_task<void()> task = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    task();
  }
}

std::future<void> task_threads::submit(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  changed_.notify_one();
  return waiting_.emplace_back(std::move(task)).get_future();
}

void task_threads::for_each(std::size_t count, const std::function<void(std::size_t)>& task) {
  std::atomic<std::size_t> next{0};
  std::size_t failed_index = count;
  std::exception_ptr failure;
  const auto take_turns = [&] {
    for (std::size_t index = 0; (index = next++) < count;) {
      try {
        task(index);
      } catch (...) {
        next = count;
        const std::lock_guard lock(mutex_);
        if (index > failed_index) continue;
        failed_index = index;
        failure = std::current_exception();
      }
    }
  };
  std::vector<std::future<void>> helpers;
  helpers.reserve(threads_.size());
  try {
    while (helpers.size() < threads_.size() && helpers.size() + 1 < count)
      helpers.push_back(submit(take_turns));
  } catch (const std::bad_alloc&) {
    // Fewer helpers will do.
  }
  take_turns();
  for (const std::future<void>& each : helpers) each.wait();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace weir::detail
