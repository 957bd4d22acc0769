#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <list>
#include <memory>
#include <memory_resource>
#include <mutex>
#include <thread>
#include <vector>

#include <weir/cpu.hpp>

#include "device/stream_state.hpp"

namespace weir::detail {

/// The jobs of one `cpu` stream. It is shared with whatever runs them, and so outlives the stream.
/// A fence is no job of its own: it is a mark on the last job, or passed at once if there is none.
class work_queue : public std::enable_shared_from_this<work_queue> {
 public:
  /// With `own_thread`, a thread starts with the first job. Otherwise the owner has them run.
  explicit work_queue(bool own_thread) : own_thread_(own_thread) {}

  /// A null task does nothing, but can be marked.
  void push(std::unique_ptr<task> work);
  /// Takes back the last job, which nobody was told to run.
  void pop_unannounced();
  /// Runs the oldest job.
  void run_next();
  /// Lets the thread end once no job is left.
  void stop();

  /// Runs `work` now unless there are jobs, and keeps everyone else out meanwhile.
  template <class Work>
  bool run_if_empty(Work work) {
    const std::lock_guard lock(mutex_);
    if (jobs_.empty()) work();
    return jobs_.empty();
  }

  /// Marks the end of the jobs so far. Returns true if they are all done.
  bool mark(epoch ending);
  /// Destroys `object` after the jobs so far, and before a later mark is passed.
  void retain_until_done(const std::shared_ptr<void>& object);
  [[nodiscard]] const std::atomic<bool>& busy() const { return busy_; }
  [[nodiscard]] epoch passed() const {
    refuse_if_lost();
    return passed_;
  }
  void wait_until_passed(epoch marked);
  /// The first exception since the last call, if any.
  std::exception_ptr take_failure();

  /// The child goes on with a thread of its own if there was no job. Otherwise, and with the
  /// program's executor, the queue throws from now on: nothing would run the jobs.
  void repair_after_fork();

 private:
  struct job {
    std::unique_ptr<task> work;
    epoch ends = 0;
    std::vector<std::shared_ptr<void>> kept{};
  };

  using guard = std::unique_lock<std::mutex>;

  void start_thread();
  void serve();
  void refuse_if_lost() const;

  std::atomic<bool> busy_{false};
  std::atomic<epoch> passed_{0};
  std::condition_variable arrival_;
  std::condition_variable progress_;
  std::pmr::unsynchronized_pool_resource job_memory_{std::pmr::new_delete_resource()};
  std::pmr::list<job> jobs_{&job_memory_};  // the one that is running stays at the front
  std::thread::id runner_;
  bool stopping_ = false;
  bool own_thread_;
  bool thread_started_ = false;
  bool lost_in_fork_ = false;
  std::exception_ptr failure_;
  fork_safe<std::mutex> mutex_;
  fork_watch watch_{this, repair_only<work_queue>};
};

}  // namespace weir::detail
