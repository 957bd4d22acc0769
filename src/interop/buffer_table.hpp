// What every adapter needs that hands out a bare address, and later gets only that back.
#pragma once

#include <mutex>
#include <new>
#include <stdexcept>
#include <unordered_map>
#include <utility>

#include <weir/buffer.hpp>
#include <weir/error.hpp>

#include "core/locks.hpp"
#include "core/log.hpp"

namespace weir::detail {

/// What the standard library, Thrust and RMM expect to catch, with the pool's message.
class bad_allocation final : public std::bad_alloc {
 public:
  // NOLINTNEXTLINE(modernize-pass-by-value, bugprone-throw-keyword-missing): it copies the text
  explicit bad_allocation(const out_of_memory& cause) noexcept : cause_(cause) {}
  [[nodiscard]] const char* what() const noexcept override { return cause_.what(); }

 private:
  std::runtime_error cause_;
};

class buffer_table {
 public:
  using blocks = std::unordered_map<const void*, buffer>;

  void* add(void* address, buffer block) {
    const std::lock_guard lock(mutex_);
    blocks_.emplace(address, std::move(block));
    return address;
  }

  /// Empty, with a warning in the log, if no block starts there.
  buffer take(const void* address) noexcept {
    std::unique_lock lock(mutex_);
    const auto node = blocks_.extract(address);
    lock.unlock();
    if (node) return std::move(node.mapped());
    log(log_level::warning, [] { return "ignored the free of an address that is not allocated"; });
    return {};
  }

  blocks take_all() noexcept {
    const std::lock_guard lock(mutex_);
    return std::exchange(blocks_, {});
  }

  /// Null if no block starts there. It is valid until that address is taken.
  buffer* find(const void* address) {
    const std::lock_guard lock(mutex_);
    const auto found = blocks_.find(address);
    return found != blocks_.end() ? &found->second : nullptr;
  }

 private:
  brief_lock mutex_;
  blocks blocks_;
};

}  // namespace weir::detail
