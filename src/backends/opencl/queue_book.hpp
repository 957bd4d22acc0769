#pragma once

#include <atomic>
#include <deque>
#include <vector>

#include "backends/opencl/api.hpp"
#include "core/locks.hpp"

namespace weir::detail {

/// All the queues of one device that may still have work.
class queue_book {
 public:
  /// A handle whose end hands the queue to this object, which must outlive it. The queue is then
  /// kept until its work is done: AMD's driver waits for that work in a queue's last release, and
  /// it may depend on what the releasing thread does next.
  [[nodiscard]] cl_ref<cl_command_queue> enter(cl_ref<cl_command_queue> queue);
  /// The program has a queue's handle, and so its commands may wait for user events from now on.
  void note_exposed() { is_exposed_ = true; }

  /// While a command waits for a user event that is not set, the release of any buffer is
  /// undefined. Only a queue that finishes shows that it has none, so this gives them all a brief
  /// time for that. If they have not, later calls wait for nothing until they have got that far.
  [[nodiscard]] bool none_waits_for_the_program();

 private:
  struct ending {
    cl_ref<cl_command_queue> queue;
    cl_ref<cl_event> last_command;
  };

  void keep(cl_ref<cl_command_queue> queue) noexcept;
  void release_some();

  std::atomic<bool> is_exposed_{false};
  long_lock lock_;
  std::vector<cl_command_queue> in_use_;
  std::deque<ending> kept_;
  long_lock asking_;
  std::vector<cl_ref<cl_event>> unfinished_;  // at the last question
};

}  // namespace weir::detail
