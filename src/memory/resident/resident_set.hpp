#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include <weir/pool.hpp>

#include "device/backend.hpp"
#include "device/timeline.hpp"
#include "os/pager.hpp"

namespace weir::detail {

/// The memory that a pool holds, and a thread that makes it resident and keeps it so. The thread
/// starts when there is first something to do, and never takes the pool's lock. Its points are the
/// calls of `prepare`.
class resident_set final : public timeline, public std::enable_shared_from_this<resident_set> {
 public:
  using clock = std::chrono::steady_clock;
  /// Metal forgets a request after some seconds.
  static constexpr std::chrono::milliseconds renewal{500};

  /// `device` must live until `close`.
  resident_set(device_state& device, const keep_limits& limits);

  // Call these three without the pool's lock.

  /// The pool is to hold this part. Memory without a pager is only noted.
  void add(const region& base, extent part);
  /// Lets go of the part, which the thread does not touch again.
  void remove(const region& base, extent part);
  /// The same, for everything and for good.
  void close() noexcept;

  /// The thread wants to hear of a use twice a second. All the others cost one load.
  void note_use() {
    if (wants_use_) report_use();
  }

  event prepare();
  residency_stats stats();
  /// Moves the thread's clock on, and waits until it has acted on that.
  void skip(clock::duration time);

  bool has_passed(epoch point) override { return prepared_ >= point; }
  void wait_on_host(epoch point) override;

  /// The child keeps nothing: that would make it copy all the pages that it shares.
  void repair_after_fork();

 private:
  using guard = std::unique_lock<std::mutex>;
  using position = std::pair<pager*, std::size_t>;

  struct stretch {
    std::size_t end = 0;
    bool kept = false;
  };
  using stretches = std::map<position, stretch>;

  void report_use();
  void wake();
  void serve();
  void do_round(guard& lock);
  void keep_more(guard& lock);
  void make_resident(guard& lock);
  void renew_or_expire();
  template <class Choose, class Work>
  void in_pieces(guard& lock, Choose most_bytes, Work work);
  void split_at(position place);
  void let_go(stretches::value_type& each) noexcept;

  device_state& device_;
  keep_limits limits_;
  std::atomic<bool> wants_use_{false};  // making the pool is a use
  std::atomic<epoch> prepared_{0};

  std::condition_variable changed_;
  stretches held_;
  std::optional<std::pair<pager*, extent>> in_hand_;  // what the thread works on, unlocked
  unsigned removers_ = 0;                             // that wait for it
  std::size_t hidden_bytes_ = 0;                      // without a pager
  std::size_t kept_bytes_ = 0;
  std::string refusal_;
  epoch asked_ = 0;
  std::optional<clock::time_point> last_use_;  // while keeping
  std::optional<std::weak_ptr<void>> work_at_expiry_;
  clock::time_point next_round_;
  clock::duration skipped_{};
  bool may_keep_more_ = false;
  bool refused_ = false;  // since keeping began
  bool woken_ = false;
  bool in_round_ = false;
  bool started_ = false;
  bool closed_ = false;
  fork_safe<std::mutex> mutex_;
  fork_watch watch_{this, repair_only<resident_set>};
};

}  // namespace weir::detail
