#pragma once

#include "memory/pool/shell/session.hpp"
#include "memory/pool/wrapper.hpp"

namespace weir::detail {

/// What a pool holds beyond its live blocks, as its siblings see it.
class spare_memory final : public lender {
 public:
  explicit spare_memory(pool_shell& shell) : shell_(shell) { shell.source.self = this; }

  std::size_t lendable_bytes() override {
    if (!can_lend()) return 0;
    try {
      if (wrapper != nullptr) wrapper->drain();
    } catch (const error&) {
      // That failure is for this pool's own callers to hear of.
    }
    session pool(shell_);
    pool.run(policy::collect);
    return unpinned_bytes();
  }

  std::size_t lend(std::size_t bytes) override {
    if (!can_lend()) return 0;
    session pool(shell_);
    const std::size_t before = pool->charged_bytes();
    pool.run(policy::lend, {.size = bytes});
    return std::max(pool.given_bytes(), excess(before, pool->charged_bytes()));
  }

  std::optional<std::size_t> try_to_freeze() override {
    if (!shell_.lock.try_lock()) return std::nullopt;
    try {
      return can_lend() ? unpinned_bytes() : 0;
    } catch (const std::bad_alloc&) {
      return 0;
    }
  }

  void thaw() noexcept override { shell_.unlock(); }

  pool_wrapper* wrapper = nullptr;  ///< It may hold freed blocks back.
  std::atomic<bool> lends{true};

 private:
  [[nodiscard]] bool can_lend() const {
    return lends && !shell_.source.device->capturing() && !shell_.source.device->is_gone();
  }

  std::size_t unpinned_bytes() {
    pool_core& pool = shell_.core;
    if (pool.charged_bytes() == 0) return 0;
    const std::size_t all = pool.charged_bytes() + pool.pages.bytes(page_state::asleep);
    const std::size_t unpinned = excess(all, pool.gaps.update().pinned_bytes());
    // What is freed on such pages counts as pinned until the sleep or the wake is over.
    const std::size_t in_transit =
        pool.pages.bytes(page_state::blank) + pool.pages.bytes(page_state::leaving);
    return std::min(pool.charged_bytes(),
                    std::max(unpinned, std::min(in_transit, excess(all, pool.stats.live_bytes))));
  }

  pool_shell& shell_;
};

}  // namespace weir::detail
