#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include <weir/device.hpp>

#include "core/locks.hpp"
#include "device/lenders.hpp"

namespace weir::detail {

/// Who has a device's memory. Drivers that overcommit, as Linux and OpenCL do, would otherwise
/// never refuse.
class ledger {
 public:
  using line = std::size_t memory_usage::*;
  static constexpr line pools = &memory_usage::pool_bytes;
  static constexpr line stacks = &memory_usage::kernel_stack_bytes;

  explicit ledger(std::size_t capacity);

  [[nodiscard]] std::size_t capacity() const { return lines_.capacity_bytes; }
  [[nodiscard]] memory_usage usage() const;
  /// What is left. It is negative if headroom or other programs claim what pools hold already.
  [[nodiscard]] std::int64_t balance() const;

  /// Charges `bytes` if `keep_free` are still left then.
  [[nodiscard]] bool try_charge(line to, std::size_t bytes, std::size_t keep_free = 0);
  /// Enters what the driver has taken, whether or not it was left.
  void charge(line to, std::size_t bytes) noexcept;
  void refund(line from, std::size_t bytes) noexcept;
  void set_headroom(std::size_t bytes);
  /// Books what is neither free, by the driver's word, nor weir's as somebody else's.
  void reconcile(std::size_t free_bytes);

  [[nodiscard]] lender_list& lenders() { return lenders_; }

 private:
  [[nodiscard]] std::int64_t balance_locked() const;

  mutable brief_lock lines_lock_;
  memory_usage lines_;
  lender_list lenders_;
};

/// The machine's RAM, or the container's share. The `cpu` device and the host memory of every other
/// device draw on it.
const std::shared_ptr<ledger>& host_ledger();

}  // namespace weir::detail
