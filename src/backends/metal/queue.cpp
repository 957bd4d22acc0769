#include "backends/metal/queue.hpp"

#include <utility>

#include <weir/error.hpp>

#include "device/backend_kind.hpp"
#include "os/process_exit.hpp"

namespace weir::detail {
namespace {

/// The host blocks when this many are unfinished. Metal's default is 64.
constexpr std::size_t most_command_buffers = 4096;

}  // namespace

std::shared_ptr<void> work_tokens::take() {
  const std::lock_guard lock(mutex_);
  return current_;
}

std::weak_ptr<void> work_tokens::mark() {
  const std::lock_guard lock(mutex_);
  current_->later = std::make_shared<token>();
  return std::exchange(current_, std::shared_ptr(current_->later));
}

metal_queue::metal_queue(objc::id device, objc::ref queue, std::shared_ptr<work_tokens> tokens)
    : queue_(std::move(queue)), tokens_(std::move(tokens)) {
  const objc::autorelease_pool scope;
  if (!queue_) queue_ = objc::own(mtl::new_queue(device, most_command_buffers));
  event_ = objc::own(mtl::new_shared_event(device));
  host_event_ = objc::own(mtl::new_shared_event(device));
  if (!queue_ || !event_ || !host_event_)
    throw error("Metal made no command queue, or no shared event");
}

metal_queue::ticket metal_queue::commit(const encoder& encode) {
  const objc::autorelease_pool scope;
  const std::lock_guard lock(order_);
  mtl::commit(enqueue(encode).get());
  return last_;
}

void metal_queue::commit_host_step(std::function<void()> work) {
  const objc::autorelease_pool scope;
  std::unique_lock lock(order_);
  mtl::commit(enqueue(nullptr).get());  // it comes after the program's own command buffers too
  const ticket before = last_;
  // Later commands may be committed before the host writes, and only an event then promises that
  // they see it. The GPU finds this one raised.
  objc::ref held =
      enqueue([&](objc::id commands) { mtl::encode_wait(commands, host_event_.get(), before); });
  lock.unlock();
  when_done(before, [work = std::move(work), held, written = host_event_, before]() mutable {
    std::exchange(work, nullptr)();
    mtl::set_signaled_value(written.get(), before);
    mtl::commit(held.get());
  });
}

void metal_queue::commit_wait(metal_queue& other, ticket passed) {
  const objc::autorelease_pool scope;
  std::unique_lock lock(order_);
  objc::ref held = enqueue(nullptr);
  lock.unlock();
  other.when_done(passed, [held] { mtl::commit(held.get()); });
}

/// Gives the command buffer its place and the next ticket. It holds the queue until its commit.
objc::ref metal_queue::enqueue(const encoder& encode) {
  objc::ref commands = objc::retained(mtl::command_buffer(handle()));
  if (!commands) throw error("Metal made no command buffer");
  const ticket own = last_ + 1;
  if (last_ != 0) mtl::encode_wait(commands.get(), event_.get(), last_);
  if (encode) encode(commands.get());
  mtl::encode_signal(commands.get(), event_.get(), own);
  const objc::block_for_one_call handler(
      [self = shared_from_this(), own, token = tokens_->take()](void* done) mutable {
        token.reset();
        if (!driver_is_gone(backend_kind::metal)) self->complete(own, done);
      });
  mtl::add_completed_handler(commands.get(), &handler);
  {
    const std::lock_guard lock(mutex_);
    outstanding_.insert(last_ = own);
  }
  mtl::enqueue(commands.get());
  return commands;
}

void metal_queue::complete(ticket done, objc::id commands) {
  const objc::autorelease_pool scope;
  const bool failed = mtl::status(commands) == mtl::status_error;
  // It may not have signalled. Later ones must go on, but not ahead of earlier ones.
  if (failed)
    when_done(done - 1, [event = event_, done] { mtl::set_signaled_value(event.get(), done); });
  std::unique_lock lock(mutex_);
  if (failed && failure_.empty()) {
    failure_ = "a Metal command buffer failed: " + objc::describe(mtl::error(commands));
  }
  outstanding_.erase(done);
  completed_.notify_all();
  while (!waiting_.empty() && is_done_locked(waiting_.begin()->first)) {
    auto ready = waiting_.extract(waiting_.begin());
    lock.unlock();
    std::exchange(ready.mapped(), nullptr)();
    lock.lock();
  }
}

void metal_queue::when_done(ticket through, std::function<void()> work) {
  if (const std::lock_guard lock(mutex_); !is_done_locked(through)) {
    waiting_.emplace(through, std::move(work));
    return;
  }
  work();
}

bool metal_queue::is_done(ticket through) {
  const std::lock_guard lock(mutex_);
  return is_done_locked(through);
}

void metal_queue::wait(ticket through) {
  std::unique_lock lock(mutex_);
  completed_.wait(lock, [&] { return is_done_locked(through); });
}

void metal_queue::report_failure() {
  const std::lock_guard lock(mutex_);
  if (!failure_.empty()) throw error(std::exchange(failure_, {}));
}

}  // namespace weir::detail
