#include "core/log.hpp"

#include <mutex>

#include "core/locks.hpp"

namespace weir {
namespace {

struct guarded_sink {
  detail::brief_lock lock;
  std::shared_ptr<const log_sink> sink;
};

guarded_sink& the_log() {
  // Never destroyed, since weir may be used during static destruction.
  static auto* const only = new guarded_sink;
  return *only;
}

}  // namespace

std::shared_ptr<const log_sink> detail::current_log_sink() {
  const std::lock_guard lock(the_log().lock);
  return the_log().sink;
}

void set_log_sink(log_sink sink) {
  std::shared_ptr<const log_sink> other;
  if (sink) other = std::make_shared<const log_sink>(std::move(sink));
  const std::lock_guard lock(the_log().lock);
  the_log().sink.swap(other);
}

}  // namespace weir
