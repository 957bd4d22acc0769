#pragma once

#include <atomic>
#include <cstdint>

#include "memory/pool/may_unlock.hpp"

namespace weir::detail {

/// Counts the threads that have blocks in transit and have released the pool's lock. Another thread
/// waits for one of them only if it would otherwise grow twice over, or fail.
class transit {
 public:
  enum reason { growing, other };

  /// Begins and ends under the lock.
  class scope {
   public:
    scope(transit& of, reason why) : of_(of), growths_(why == growing ? 1 : 0) {
      ++of_.threads_;
      of_.growths_ += growths_;
    }
    scope(const scope&) = delete;
    scope& operator=(const scope&) = delete;
    ~scope() {
      --of_.threads_;
      of_.growths_ -= growths_;
      ++of_.ended_;
    }

   private:
    transit& of_;
    unsigned growths_;
  };

  /// A call that may release the lock, whether or not it has blocks in transit then.
  class slow_call {
   public:
    explicit slow_call(transit& of) : of_(of) { ++of_.slow_calls_; }
    slow_call(const slow_call&) = delete;
    slow_call& operator=(const slow_call&) = delete;
    ~slow_call() { --of_.slow_calls_; }

   private:
    transit& of_;
  };

  [[nodiscard]] bool any() const { return threads_ != 0; }

  // If there is such a thread, these wait until any transit ends. They return whether they did.
  bool await_any(may_unlock lock) { return any() && await(lock); }
  bool await_growth(may_unlock lock) { return growths_ != 0 && await(lock); }

  void await_slow_calls(may_unlock lock) const {
    for (unsigned round = 0; slow_calls_ != 0; ++round) lock.without([&] { back_off(round); });
  }

  /// Those threads are the parent's.
  void forget_after_fork() { threads_ = growths_ = slow_calls_ = 0; }

 private:
  bool await(may_unlock lock) {
    const std::uint32_t seen = ended_;
    lock.without([&] {
      for (unsigned round = 0; ended_ == seen; ++round) back_off(round);
    });
    return true;
  }

  unsigned threads_ = 0;
  unsigned growths_ = 0;
  unsigned slow_calls_ = 0;
  std::atomic<std::uint32_t> ended_{0};
};

}  // namespace weir::detail
