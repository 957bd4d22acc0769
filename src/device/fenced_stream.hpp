#pragma once

#include <algorithm>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>

#include "device/stream_state.hpp"

namespace weir::detail {

/// Builds a stream's timeline for drivers that have one event for each fence.
/// `Fence` is a copyable handle that keeps such an event alive.
template <class Fence>
class fenced_stream : public stream_state {
 public:
  using stream_state::stream_state;

 protected:
  /// Enqueues a fence, or gives nothing if all earlier work is known to be done.
  virtual std::optional<Fence> enqueue_fence() = 0;
  virtual bool is_passed(const Fence& fence) = 0;
  virtual void host_waits_for(const Fence& fence) = 0;
  virtual void enqueue_wait(const Fence& fence) = 0;

 private:
  struct entry {
    epoch ending;
    Fence fence;
  };

  bool signal(epoch ending) final {
    std::optional<Fence> fence = enqueue_fence();
    const std::lock_guard lock(mutex_);
    if (fence) {
      outstanding_.push_back({ending, std::move(*fence)});
    } else {
      forget_through(ending);
    }
    return !fence;
  }

  epoch query() final {
    const std::lock_guard lock(mutex_);
    while (!outstanding_.empty() && is_passed(outstanding_.front().fence)) {
      forget_through(outstanding_.front().ending);
    }
    return passed_;
  }

  void block_host(epoch sealed) final {
    const std::optional<entry> found = first_covering(sealed);
    if (!found) return;
    host_waits_for(found->fence);
    const std::lock_guard lock(mutex_);
    forget_through(found->ending);
  }

  void block_stream(stream_state& other, epoch sealed) final {
    const std::optional<entry> found = static_cast<fenced_stream&>(other).first_covering(sealed);
    if (found) enqueue_wait(found->fence);
  }

  /// Nothing, if the epoch is completed.
  std::optional<entry> first_covering(epoch sealed) {
    const std::lock_guard lock(mutex_);
    if (passed_ >= sealed) return std::nullopt;
    return *std::partition_point(outstanding_.begin(), outstanding_.end(),
                                 [&](const entry& each) { return each.ending < sealed; });
  }

  void forget_through(epoch passed) {
    passed_ = std::max(passed_, passed);
    while (!outstanding_.empty() && outstanding_.front().ending <= passed) outstanding_.pop_front();
  }

  std::mutex mutex_;
  std::deque<entry> outstanding_;
  epoch passed_ = 0;
};

}  // namespace weir::detail
