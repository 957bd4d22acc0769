#include "backends/opencl/queue_book.hpp"

#include <algorithm>
#include <chrono>
#include <mutex>

namespace weir::detail {
namespace {

/// How many are asked about when one is added. Above one, so that the list shrinks after a stall.
constexpr std::size_t queues_asked_about = 8;
constexpr std::chrono::milliseconds time_to_finish{50};

/// A command that has failed has a negative status.
bool is_under_way(const cl_ref<cl_event>& command) {
  return cl_info<cl_int>(cl().clGetEventInfo, command.get(), CL_EVENT_COMMAND_EXECUTION_STATUS) >
         CL_COMPLETE;
}

/// It holds back no later command, also in an out-of-order queue.
cl_ref<cl_event> mark_the_end_of(cl_command_queue queue) {
  cl_event made = nullptr;
  cl_check(cl().clEnqueueMarkerWithWaitList(queue, 0, nullptr, &made), "a marker");
  cl_ref<cl_event> marker = cl_own(made, cl().clReleaseEvent);
  cl_check(cl().clFlush(queue), "clFlush");
  return marker;
}

}  // namespace

cl_ref<cl_command_queue> queue_book::enter(cl_ref<cl_command_queue> queue) {
  cl_command_queue handle = queue.get();
  cl_ref<cl_command_queue> entered(
      handle, [this, queue = std::move(queue)](cl_command_queue /*handle*/) mutable {
        keep(std::move(queue));
      });
  const std::lock_guard lock(lock_);
  in_use_.push_back(handle);
  return entered;
}

void queue_book::keep(cl_ref<cl_command_queue> queue) noexcept {
  if (driver_is_gone(backend_kind::opencl)) return;
  const std::lock_guard lock(lock_);
  if (const auto found = std::ranges::find(in_use_, queue.get()); found != in_use_.end())
    in_use_.erase(found);
  try {
    cl_ref<cl_event> marker = mark_the_end_of(queue.get());
    kept_.push_back({std::move(queue), std::move(marker)});
    release_some();
  } catch (const std::exception&) {
    // The queue is released at once, which is only slower.
  }
}

void queue_book::release_some() {
  for (std::size_t left = std::min(kept_.size(), queues_asked_about); left > 0; --left) {
    ending oldest = std::move(kept_.front());
    kept_.pop_front();
    if (is_under_way(oldest.last_command)) kept_.push_back(std::move(oldest));
  }
}

bool queue_book::none_waits_for_the_program() {
  if (!is_exposed_) return true;
  const std::lock_guard turn(asking_);
  const auto all_are_done = [&] {
    while (!unfinished_.empty() && !is_under_way(unfinished_.back())) unfinished_.pop_back();
    return unfinished_.empty();
  };
  if (!all_are_done()) return false;
  {
    const std::lock_guard lock(lock_);
    for (cl_command_queue each : in_use_) unfinished_.push_back(mark_the_end_of(each));
    for (const ending& each : kept_) unfinished_.push_back(each.last_command);
  }
  const auto deadline = std::chrono::steady_clock::now() + time_to_finish;
  for (unsigned round = 0; !all_are_done(); ++round) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    back_off(round);
  }
  return true;
}

}  // namespace weir::detail
