#pragma once

#include <algorithm>
#include <atomic>
#include <deque>
#include <limits>
#include <memory_resource>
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

  void keep_only_fences(std::span<const epoch> needed, epoch newest) final {
    const std::lock_guard lock(mutex_);
    const auto last = first_from(std::min(newest, ordered_through()));
    auto kept = outstanding_.begin();
    auto next = std::upper_bound(needed.begin(), needed.end(), passed_);
    for (auto each = kept; each != last && next != needed.end(); ++each) {
      if (each->ending < *next) continue;
      next = std::upper_bound(next, needed.end(), each->ending);
      std::iter_swap(kept++, each);
    }
    outstanding_.erase(kept, last);
  }

 protected:
  /// Call after enqueuing anything but a fence. Without any, and unexposed, no fence is needed.
  /// The next seal gives the command its epoch: one read here could end before it is stored.
  void note_command() { new_commands_ = true; }

  [[nodiscard]] bool exposed() const { return exposed_; }

  virtual Fence enqueue_fence() = 0;
  virtual bool is_passed(const Fence& fence) = 0;
  virtual void host_waits_for(const Fence& fence) = 0;
  virtual void enqueue_wait(const Fence& fence) = 0;
  /// Where `fences_order_others`: whether the native queue has done all its work.
  virtual bool is_idle() { return false; }
  /// Throws `weir::error` if nobody may wait for its fences just now.
  virtual void admit_wait() const {}

  struct entry {
    epoch ending;
    Fence fence;
  };

  /// Fences up to this epoch are known to be on one native queue, and so to pass in order. Later
  /// ones may each be on another, which has been given the same handle.
  void set_ordered_through(epoch last) { ordered_through_.store(last, std::memory_order_release); }
  [[nodiscard]] epoch ordered_through() const {
    return ordered_through_.load(std::memory_order_acquire);
  }

  /// The next fence that a wait for `sealed` needs, once it has that of epoch `waited`.
  std::optional<entry> next_to_wait_for(epoch sealed, epoch waited = 0) {
    const std::lock_guard lock(mutex_);
    waited = std::max(waited, passed_);
    if (waited >= sealed) return std::nullopt;
    return *first_from(std::min(sealed, std::max(waited + 1, ordered_through())));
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

  bool extend_last_fence(epoch ending) final {
    const std::lock_guard lock(mutex_);
    outstanding_.empty() ? forget_through(ending) : void(outstanding_.back().ending = ending);
    return outstanding_.empty();
  }

  bool pass_if_idle(epoch ending) final {
    if (!is_idle()) return false;
    const std::lock_guard lock(mutex_);
    forget_through(ending);
    return true;
  }

  epoch query() final {
    const std::lock_guard lock(mutex_);
    const auto passed = [&](const entry& each) { return is_passed(each.fence); };
    if (outstanding_.empty() || !passed(outstanding_.front())) return passed_;
    // Where fences pass in order, a few questions settle any number of them.
    const auto second = outstanding_.begin() + 1;
    const auto unordered = std::partition_point(
        second, outstanding_.end(),
        [last = ordered_through()](auto& each) { return each.ending <= last; });
    const auto pending = unordered == second || passed(*std::prev(unordered))
                             ? std::find_if_not(unordered, outstanding_.end(), passed)
                             : std::partition_point(second, std::prev(unordered), passed);
    forget_through(std::prev(pending)->ending);
    return passed_;
  }

  void block_host(epoch sealed) final {
    while (const std::optional<entry> found = next_to_wait_for(sealed)) {
      admit_wait();
      host_waits_for(found->fence);
      const std::lock_guard lock(mutex_);
      forget_through(found->ending);
    }
  }

  void block_stream(stream_state& other, epoch sealed) final {
    auto& source = static_cast<fenced_stream&>(other);
    for (auto found = source.next_to_wait_for(sealed); found;
         found = source.next_to_wait_for(sealed, found->ending)) {
      source.admit_wait();
      enqueue_wait(found->fence);
      note_command();
    }
  }

  auto first_from(epoch ending) {
    return std::partition_point(outstanding_.begin(), outstanding_.end(),
                                [&](const entry& each) { return each.ending < ending; });
  }

  void forget_through(epoch passed) {
    passed_ = std::max(passed_, passed);
    while (!outstanding_.empty() && outstanding_.front().ending <= passed) outstanding_.pop_front();
  }

  std::atomic<bool> exposed_{false};
  std::atomic<bool> new_commands_{false};  // since the last seal
  epoch last_command_ = 0;                 // an epoch that covers the others; only `signal` uses it
  std::atomic<epoch> ordered_through_{std::numeric_limits<epoch>::max()};
  long_lock mutex_;
  // So that a warm stream does not use the heap.
  std::pmr::unsynchronized_pool_resource spare_entries_{std::pmr::new_delete_resource()};
  std::pmr::deque<entry> outstanding_{&spare_entries_};
  epoch passed_ = 0;
};

}  // namespace weir::detail
