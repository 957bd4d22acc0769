#include "core/log.hpp"

#include <mutex>

#include "core/spin_lock.hpp"

namespace weir {
namespace {

detail::spin_lock sink_lock;

std::shared_ptr<const log_sink>& the_sink() {
  // Never destroyed, since weir may be used during static destruction.
  static auto* const sink = new std::shared_ptr<const log_sink>;
  return *sink;
}

}  // namespace

std::shared_ptr<const log_sink> detail::current_log_sink() {
  const std::lock_guard lock(sink_lock);
  return the_sink();
}

void set_log_sink(log_sink sink) {
  std::shared_ptr<const log_sink> other;
  if (sink) other = std::make_shared<const log_sink>(std::move(sink));
  const std::lock_guard lock(sink_lock);
  the_sink().swap(other);
}

}  // namespace weir
