#include "memory/record/recording_switch.hpp"

#include "memory/record/recorder.hpp"

namespace weir::detail {

void recording_switch::start(const recording_options& options) {
  const std::lock_guard one_call(one_call_);
  if (recorder_) throw invalid_argument("the pool is being recorded already");
  const auto made = std::make_shared<recorder>(options, pool_);
  pool_.add_observer(made);
  recorder_ = made;
  try {
    if (options.last_events == 0) made->write();
  } catch (const error&) {
    detach();
    throw;
  }
}

void recording_switch::write() {
  const std::lock_guard one_call(one_call_);
  require_running();
  recorder_->write();
}

void recording_switch::stop() {
  const std::lock_guard one_call(one_call_);
  require_running();
  detach()->write();
}

void recording_switch::require_running() const {
  if (!recorder_) throw invalid_argument("the pool is not being recorded");
}

std::shared_ptr<recorder> recording_switch::detach() {
  pool_.remove_observer(*recorder_);
  return std::move(recorder_);
}

}  // namespace weir::detail
