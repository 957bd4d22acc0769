#pragma once

#include <functional>
#include <memory>

#include <weir/pool.hpp>

#include "memory/sleep/saved_contents.hpp"

namespace weir::detail {

/// Takes the pages from under a pool's blocks, and puts new ones there. The blocks, the views and
/// the sizes of the pages stay as they are, and so every address keeps its meaning.
class sleep_state {
 public:
  explicit sleep_state(pool_state& pool) : pool_(pool), saved_(pool.device()) {}

  void sleep(const sleep_options& options, const std::function<pool_state&()>& host);
  void wake(const wake_options& options);

 private:
  /// Runs `work(parts, lock)` while no other call hands out or gives back. It sets `mode_after_`.
  template <class Work>
  void change(Work work);

  void take_pages(pool_parts& pool, const place_set& pages, may_unlock lock);
  static bool put_pages_back(pool_parts& pool, const place_set& pages, may_unlock lock);
  void restore(pool_parts& pool, may_unlock lock);

  pool_state& pool_;
  long_lock one_call_;
  wakefulness mode_after_ = wakefulness::awake;
  /// The pages whose contents are not in place. After a failure, some may be awake.
  place_set blank_;
  saved_contents saved_;
  /// While there is an observer, each free looks whether its block sleeps.
  std::shared_ptr<pool_observer> watch_;
};

}  // namespace weir::detail
