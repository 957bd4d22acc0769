#pragma once

#include <algorithm>
#include <atomic>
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

  /// From now on the native queue may hold work that weir has not seen.
  void expose() { exposed_ = true; }

 protected:
  /// Call after enqueuing anything but a fence. Without any, and unexposed, no fence is needed.
  /// The next seal gives the command its epoch: one read here could end before it is stored.
  void note_command() { new_commands_ = true; }

  [[nodiscard]] bool exposed() const { return exposed_; }

  virtual Fence enqueue_fence() = 0;
  virtual bool is_passed(const Fence& fence) = 0;
  virtual void host_waits_for(const Fence& fence) = 0;
  virtual void enqueue_wait(const Fence& fence) = 0;

  struct entry {
    epoch ending;
    Fence fence;
  };

  /// Nothing, if the epoch is completed.
  std::optional<entry> first_covering(epoch sealed) {
    const std::lock_guard lock(mutex_);
    if (passed_ >= sealed) return std::nullopt;
    return *std::partition_point(outstanding_.begin(), outstanding_.end(),
                                 [&](const entry& each) { return each.ending < sealed; });
  }

 private:
  bool signal(epoch ending) final {
    if (new_commands_.exchange(false)) last_command_ = ending;
    std::optional<Fence> fence;
    if (exposed_ || last_command_ > completed()) fence = enqueue_fence();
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
    // Fences pass in order, so a few questions settle any number of them.
    const auto passed = [&](const entry& each) { return is_passed(each.fence); };
    if (outstanding_.empty() || !passed(outstanding_.front())) return passed_;
    auto pending = outstanding_.end();
    if (outstanding_.size() > 1 && !passed(outstanding_.back())) {
      pending = std::partition_point(outstanding_.begin() + 1, outstanding_.end() - 1, passed);
    }
    forget_through(std::prev(pending)->ending);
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
    if (!found) return;
    enqueue_wait(found->fence);
    note_command();
  }

  void forget_through(epoch passed) {
    passed_ = std::max(passed_, passed);
    while (!outstanding_.empty() && outstanding_.front().ending <= passed) outstanding_.pop_front();
  }

  std::atomic<bool> exposed_{false};
  std::atomic<bool> new_commands_{false};  // since the last seal
  epoch last_command_ = 0;                 // an epoch that covers the others; only `signal` uses it
  long_lock mutex_;
  std::deque<entry> outstanding_;
  epoch passed_ = 0;
};

}  // namespace weir::detail
