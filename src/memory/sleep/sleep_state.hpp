#pragma once

#include <functional>
#include <memory>
#include <span>

#include <weir/pool.hpp>

#include "memory/sleep/saved_contents.hpp"

namespace weir::detail {

/// Takes the pages from under a pool's blocks, and puts new ones there. The blocks, the views and
/// the sizes of the pages stay as they are, and so every address keeps its meaning.
///
/// A stream's task may allocate. So whenever one of these calls waits for a stream, the pool either
/// serves requests or refuses them, and never makes them wait for the outcome.
class sleep_state {
 public:
  explicit sleep_state(pool_state& pool) : pool_(pool), saved_(pool.device()) {}

  /// Throws what `sleep` would for this pool at this time, whatever the options.
  void admit_sleep() const;
  /// Waits for the work that is queued, while the pool still serves its tasks.
  void await_queued_work();
  void sleep(const sleep_options& options, const std::function<pool_state&()>& host);
  void wake(const wake_options& options);

 private:
  void refuse_in_capture() const;
  /// Runs `work(parts, lock)` while no other call hands out or gives back. Those that come
  /// meanwhile find the pool in the mode `during`. `work` sets `mode_after_`.
  template <class Work>
  void change(wakefulness during, Work work);

  void fall_asleep(const sleep_options& options, const std::function<pool_state&()>& host);
  void take_pages(pool_parts& pool, const place_set& pages, may_unlock lock);
  /// Gives the bytes that it has found no room for, and has then changed nothing; or else 0.
  std::size_t try_to_wake(const wake_options& options);
  static bool put_pages_back(pool_parts& pool, const place_set& pages, may_unlock lock);
  void restore(pool_parts& pool, may_unlock lock);
  [[nodiscard]] bool is_asleep() const;
  void put_guards_back();

  pool_state& pool_;
  long_lock one_call_;
  wakefulness mode_after_ = wakefulness::awake;
  /// The pages whose contents are not in place. After a failure, some may be awake.
  place_set blank_;
  saved_contents saved_;
  /// While there is an observer, each free looks whether its block sleeps.
  std::shared_ptr<pool_observer> watch_;
};

// As `pool::sleep` and `pool::wake`, for pools that serve one program. A label needs a block in
// only one of them, and none sleeps before all have done their work, which may reach the others'
// blocks.
void sleep_together(std::span<pool* const> pools, const sleep_options& options);
void wake_together(std::span<pool* const> pools, const wake_options& options);

}  // namespace weir::detail
