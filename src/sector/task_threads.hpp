#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

namespace weir::detail {

/// Threads that take tasks in the order of their coming, and may block in them.
class task_threads {
 public:
  explicit task_threads(std::size_t count);
  task_threads(const task_threads&) = delete;
  task_threads& operator=(const task_threads&) = delete;
  /// Finishes the tasks that it has.
  ~task_threads() { stop(); }

  std::future<void> submit(std::function<void()> task);
  /// Calls `task(index)` for each index below `count`, and returns when no call is under way. After
  /// a failure it starts no more, and throws that of the lowest index.
  void for_each(std::size_t count, const std::function<void(std::size_t)>& task);

 private:
  void serve();
  void stop();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::packaged_task<void()>> waiting_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace weir::detail
