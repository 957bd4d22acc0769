#include "backends/cuda/capture_watch.hpp"

#include <algorithm>

#include "backends/cuda/stream.hpp"

namespace weir::detail {

capture_watch& capture_watch::instance() {
  static auto* const only = new capture_watch;  // streams may end during static destruction
  return *only;
}

void capture_watch::add(const cuda_stream& stream) {
  const std::lock_guard lock(lock_);
  streams_.insert(&stream);
}

void capture_watch::remove(const cuda_stream& stream) noexcept {
  const std::lock_guard lock(lock_);
  streams_.erase(&stream);
}

std::unique_lock<long_lock> capture_watch::while_there_is_none() {
  std::unique_lock lock(lock_);
  if (std::ranges::any_of(streams_, &cuda_stream::may_be_in_a_capture)) lock.unlock();
  return lock;
}

}  // namespace weir::detail
