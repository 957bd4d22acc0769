#include "backends/cpu/stream.hpp"

#include <cstring>
#include <string>

#include "core/nested_error.hpp"

namespace weir::detail {
namespace {

std::byte* address(const location& place) {
  return place.base->host() + place.offset;
}

}  // namespace

cpu_stream::cpu_stream(std::shared_ptr<device_state> device, stream_options options,
                       cpu::executor submit)
    : stream_state(std::move(device), {options.eager_fences, submit != nullptr}),
      queue_(std::make_shared<work_queue>(submit == nullptr)),
      submit_(std::move(submit)) {
  if (!submit_) busy_ = &queue_->busy();
}

void cpu_stream::launch(std::unique_ptr<task> work) {
  if (submit_) {
    const std::lock_guard lock(submit_mutex_);
    return submit_locked(std::move(work));
  }
  queue_->push(std::move(work));
}

void cpu_stream::submit_locked(std::unique_ptr<task> work) {
  queue_->push(std::move(work));
  try {
    submit_([queue = queue_] { queue->run_next(); });
  } catch (...) {
    queue_->pop_unannounced();
    throw_nested_error("the executor of an adopted cpu stream refused a job");
  }
}

void cpu_stream::upload(const location& to, const void* from) {
  launch_callable([to = address(to), from, size = to.size] { std::memmove(to, from, size); });
}

void cpu_stream::download(void* to, const location& from) {
  launch_callable([to, from = address(from), size = from.size] { std::memmove(to, from, size); });
}

void cpu_stream::fill(const location& to, std::uint8_t value) {
  launch_callable([to = address(to), value, size = to.size] { std::memset(to, value, size); });
}

void cpu_stream::relocate(const location& to, const location& from) {
  upload(to, address(from));
}

bool cpu_stream::retain_until_done(const std::shared_ptr<void>& object) {
  // The program's own jobs are not in our queue. Eager and closed streams have just fenced them.
  if (submit_ && !eager() && !closed()) launch(nullptr);
  queue_->retain_until_done(object);
  return true;
}

void cpu_stream::report_failure() {
  if (const std::exception_ptr failure = queue_->take_failure()) {
    throw_nested_error("a task on a cpu stream failed", failure);
  }
}

bool cpu_stream::signal(epoch ending) {
  if (!submit_) return queue_->mark(ending);
  const std::lock_guard lock(submit_mutex_);
  submit_locked(nullptr);
  return queue_->mark(ending);
}

epoch cpu_stream::query() {
  return queue_->passed();
}

void cpu_stream::block_host(epoch sealed) {
  queue_->wait_until_passed(sealed);
}

void cpu_stream::block_stream(stream_state& other, epoch sealed) {
  launch_callable([source = other.shared_from_this(), sealed] { source->wait_on_host(sealed); });
}

void cpu_stream::on_close() noexcept {
  queue_->stop();
}

}  // namespace weir::detail
