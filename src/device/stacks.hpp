// Reserving kernel stacks ahead of the first launch, whatever the back end.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include <weir/device.hpp>

#include "device/ledger.hpp"

namespace weir::detail {

/// A driver reserves the largest frame that it has met, for every thread that the device can hold.
struct stack_driver {
  std::size_t resident_threads = 0;
  /// Has the driver reserve this frame. False if it has no memory for it. Empty if it cannot.
  std::function<bool(std::size_t frame_bytes)> reserve = nullptr;
  // These two are empty if the driver does not tell.
  std::function<std::size_t()> reserved_frame_bytes = nullptr;
  std::function<std::size_t()> free_bytes = nullptr;
  /// Whether the ledger follows `free_bytes`, and so has booked earlier stacks as somebody else's.
  bool reconciles = false;
};

/// The stacks of one context, and their line in its device's ledger.
class kernel_stacks {
 public:
  kernel_stacks(std::string device_name, std::shared_ptr<ledger> account)
      : device_name_(std::move(device_name)), account_(std::move(account)) {}
  kernel_stacks(const kernel_stacks&) = delete;
  kernel_stacks& operator=(const kernel_stacks&) = delete;
  ~kernel_stacks() { account_->refund(ledger::stacks, bytes_); }

  /// `frame_bytes` is the largest among the kernels, or nothing if only `warm_up` knows them.
  stack_reservation reserve(std::optional<std::size_t> frame_bytes, const stack_driver& driver,
                            const std::function<void()>& warm_up);

 private:
  void enter_what_the_driver_has(const stack_driver& driver);
  void set_aside(std::size_t bytes);
  std::size_t take(std::size_t frame_bytes, std::size_t predicted, const stack_driver& driver,
                   const std::function<void()>& warm_up);
  [[noreturn]] void refuse(std::size_t bytes) const;

  std::string device_name_;
  std::shared_ptr<ledger> account_;
  long_lock mutex_;
  bool reserved_ = false;
  std::size_t frame_bytes_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace weir::detail
