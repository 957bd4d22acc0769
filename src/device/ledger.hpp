#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

namespace weir::detail {

/// A holder of memory that can hand over what it does not need. Call it with no lock held.
class lender {
 public:
  virtual ~lender() = default;
  /// What `lend` could give back at most.
  virtual std::size_t lendable_bytes() = 0;
  /// Gives back about `bytes`, and waits for streams if it must. Returns how much it gave.
  virtual std::size_t lend(std::size_t bytes) = 0;
};

/// The capacity of a device, less what all its pools hold. Drivers that overcommit, as Linux and
/// OpenCL do, would otherwise never refuse.
class ledger {
 public:
  explicit ledger(std::size_t capacity) : capacity_(capacity), available_(capacity) {}

  [[nodiscard]] std::size_t capacity() const { return capacity_; }
  [[nodiscard]] std::size_t available() const { return available_; }
  [[nodiscard]] bool try_charge(std::size_t bytes);
  void refund(std::size_t bytes) noexcept { available_ += bytes; }

  void enrol(const std::shared_ptr<lender>& member);
  [[nodiscard]] std::vector<std::shared_ptr<lender>> lenders_except(const lender* asker);

 private:
  std::size_t capacity_;
  std::atomic<std::size_t> available_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<lender>> lenders_;
};

/// The machine's RAM, or the container's share, which the `cpu` device and all pinned pools share.
ledger& host_ledger();

}  // namespace weir::detail
