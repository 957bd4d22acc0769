#pragma once

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "backends/cuda/stream.hpp"
#include "device/access.hpp"
#include "memory/pool/pool_state.hpp"

namespace weir::detail {

/// The streams of other GPUs that use a pool's blocks. The pool knows only streams of its own
/// device, so at each free one of those waits for them on its behalf.
class foreign_users {
 public:
  explicit foreign_users(const device& owner) : owner_(owner) {}

  [[nodiscard]] bool any() const { return any_; }

  void add(std::uintptr_t address, const stream& user) {
    const auto is_the_same = [&](const stream& known) {
      const auto& a = static_cast<const cuda_stream&>(access::state(known));
      const auto& b = static_cast<const cuda_stream&>(access::state(user));
      return &a == &b || (&a.device() == &b.device() && a.handle() == b.handle() &&
                          a.handle() != cu::legacy_stream());
    };
    const std::lock_guard lock(lock_);
    if (!relay_) relay_ = owner_.make_stream();
    std::vector<stream>& users = by_address_[address];
    if (std::ranges::none_of(users, is_the_same)) users.push_back(user);
    any_ = true;
  }

  /// Call before freeing the block.
  void end_uses(pool_state& pool, std::uintptr_t address) {
    std::unique_lock lock(lock_);
    const auto users = by_address_.extract(address);
    any_ = !by_address_.empty();
    lock.unlock();
    if (!users) return;
    for (const stream& each : users.mapped()) relay_->wait(each.record());
    pool.used_on(pool.at_address(address), access::state(*relay_));
  }

 private:
  device owner_;
  std::atomic<bool> any_{false};
  long_lock lock_;
  std::optional<stream> relay_;
  std::unordered_map<std::uintptr_t, std::vector<stream>> by_address_;
};

}  // namespace weir::detail
