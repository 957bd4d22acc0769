#include "backends/cpu/work_queue.hpp"

#include <system_error>

#include <weir/error.hpp>

#include "core/nested_error.hpp"
#include "os/detached.hpp"

namespace weir::detail {

void work_queue::push(std::unique_ptr<task> work) {
  {
    const std::lock_guard lock(mutex_);
    refuse_if_lost();
    if (own_thread_ && !thread_started_) start_thread();
    jobs_.push_back({std::move(work)});
    busy_ = true;
  }
  arrival_.notify_one();
}

void work_queue::pop_unannounced() {
  guard lock(mutex_);
  job dropped = std::move(jobs_.back());
  jobs_.pop_back();
  busy_ = !jobs_.empty();
  lock.unlock();
}

void work_queue::run_next() {
  guard lock(mutex_);
  job& current = jobs_.front();
  std::unique_ptr<task> work = std::move(current.work);
  runner_ = std::this_thread::get_id();
  lock.unlock();

  // A task may own buffers and streams, so it is also destroyed without the lock.
  std::exception_ptr failure;
  try {
    if (work) work->run();
  } catch (...) {
    failure = std::current_exception();
  }
  work.reset();

  lock.lock();
  while (!current.kept.empty()) {
    auto kept = std::exchange(current.kept, {});
    lock.unlock();
    kept.clear();
    lock.lock();
  }
  if (!failure_) failure_ = std::move(failure);
  runner_ = {};
  const epoch ends = current.ends;
  jobs_.pop_front();
  busy_ = !jobs_.empty();
  if (ends != 0) passed_ = ends;
  if (ends != 0 || jobs_.empty()) progress_.notify_all();
}

void work_queue::start_thread() try {
  run_detached([self = shared_from_this()] { self->serve(); });
  thread_started_ = true;
} catch (const std::system_error&) {
  throw_nested_error("cannot start a thread for a cpu stream");
}

void work_queue::serve() {
  for (;;) {
    {
      guard lock(mutex_);
      arrival_.wait(lock, [&] { return stopping_ || !jobs_.empty(); });
      if (jobs_.empty()) return;
    }
    run_next();
  }
}

void work_queue::stop() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  arrival_.notify_one();
}

bool work_queue::mark(epoch ending) {
  const std::lock_guard lock(mutex_);
  refuse_if_lost();
  if (jobs_.empty()) return true;
  jobs_.back().ends = ending;
  return false;
}

void work_queue::retain_until_done(const std::shared_ptr<void>& object) {
  const std::lock_guard lock(mutex_);
  if (!jobs_.empty()) jobs_.back().kept.push_back(object);
}

void work_queue::wait_until_passed(epoch marked) {
  guard lock(mutex_);
  if (passed_ < marked) refuse_if_lost();
  if (passed_ < marked && runner_ == std::this_thread::get_id()) {
    throw error("a task cannot wait for the cpu stream that it runs on");
  }
  // A mark that found no job left no trace, but it is passed.
  progress_.wait(lock, [&] { return passed_ >= marked || jobs_.empty(); });
}

std::exception_ptr work_queue::take_failure() {
  const std::lock_guard lock(mutex_);
  return std::exchange(failure_, nullptr);
}

void work_queue::repair_after_fork() {
  // The old ones count waiters that are gone, and so cannot even be destroyed.
  std::construct_at(&arrival_);
  std::construct_at(&progress_);
  thread_started_ = false;
  lost_in_fork_ = !own_thread_ || !jobs_.empty();
}

void work_queue::refuse_if_lost() const {
  if (!lost_in_fork_) return;
  throw error(
      "this cpu stream had unfinished work or an executor when the process was forked, and only "
      "the parent runs those; make a new stream in the child");
}

}  // namespace weir::detail
