#include "device/stacks.hpp"

#include <algorithm>

#include <weir/error.hpp>

#include "core/log.hpp"
#include "core/sizes.hpp"

namespace weir::detail {
namespace {

/// For every resident thread. What would overflow is more than any device has.
std::size_t bytes_for(std::size_t frame_bytes, const stack_driver& driver) {
  const std::size_t threads = driver.resident_threads;
  return threads != 0 && frame_bytes > max_bytes / threads ? 2 * max_bytes : frame_bytes * threads;
}

}  // namespace

stack_reservation kernel_stacks::reserve(std::optional<std::size_t> frame_bytes,
                                         const stack_driver& driver,
                                         const std::function<void()>& warm_up) {
  const std::lock_guard lock(mutex_);
  stack_reservation result{.estimated = !driver.free_bytes};
  if (!reserved_ || !frame_bytes || *frame_bytes > frame_bytes_) {
    enter_what_the_driver_has(driver);
    const std::size_t frame = std::max(frame_bytes.value_or(0), frame_bytes_);
    result.predicted_bytes = bytes_for(frame - frame_bytes_, driver);
    result.added_bytes = take(frame, result.predicted_bytes, driver, warm_up);
    bytes_ += result.added_bytes;
    frame_bytes_ = driver.reserved_frame_bytes ? driver.reserved_frame_bytes() : frame;
    reserved_ = true;
    log(log_level::info, [&] {
      return device_name_ + ": kernel stacks take " + format_bytes(bytes_) + " (" +
             format_bytes(frame_bytes_) + " for each of " +
             std::to_string(driver.resident_threads) + " threads); " +
             format_bytes(result.added_bytes) + " of that is new, " +
             (result.estimated ? "by estimate" : "as measured");
    });
  }
  result.total_bytes = bytes_;
  result.frame_bytes = frame_bytes_;
  return result;
}

/// A context starts with some stack, and earlier launches may have raised it.
void kernel_stacks::enter_what_the_driver_has(const stack_driver& driver) {
  if (!driver.reserved_frame_bytes) return;
  const std::size_t frame = std::max(driver.reserved_frame_bytes(), frame_bytes_);
  const std::size_t unbooked = bytes_for(frame - frame_bytes_, driver);
  account_->charge(ledger::stacks, unbooked);
  bytes_ += unbooked;
  frame_bytes_ = frame;
  if (driver.reconciles) account_->reconcile(driver.free_bytes());
}

/// Charges the prediction first, so that no pool takes that memory in the meantime.
void kernel_stacks::set_aside(std::size_t bytes) {
  while (!account_->try_charge(ledger::stacks, bytes)) {
    const std::size_t missing = at_least_zero(as_signed(bytes) - account_->balance());
    if (missing != 0 && !account_->lenders().borrow(nullptr, missing, missing)) refuse(bytes);
  }
}

/// Has the driver reserve the frame, and charges what that took.
std::size_t kernel_stacks::take(std::size_t frame_bytes, std::size_t predicted,
                                const stack_driver& driver, const std::function<void()>& warm_up) {
  // A warm-up may draw on a pool, which is not the stacks' doing.
  const auto outside_pools = [&] { return driver.free_bytes() + account_->usage().pool_bytes; };
  set_aside(predicted);
  std::size_t taken = predicted;
  try {
    const std::size_t before = driver.free_bytes ? outside_pools() : 0;
    if (warm_up) warm_up();
    if (driver.reserve && !driver.reserve(frame_bytes)) refuse(predicted);
    if (driver.free_bytes) taken = excess(before, outside_pools());
  } catch (...) {
    account_->refund(ledger::stacks, predicted);
    throw;
  }
  account_->charge(ledger::stacks, taken);
  account_->refund(ledger::stacks, predicted);
  return taken;
}

void kernel_stacks::refuse(std::size_t bytes) const {
  const memory_usage now = account_->usage();
  out_of_memory failure(
      "out of memory on " + device_name_ + " (" + format_bytes(now.capacity_bytes) +
      "): kernel stacks need " + format_bytes(bytes) + " more\n  pools hold " +
      format_bytes(now.pool_bytes) + ", headroom " + format_bytes(now.headroom_bytes) +
      ", others " + format_bytes(now.other_bytes) +
      "\n  reserve stacks before allocating, or give the kernel a smaller stack");
  failure.requested_bytes = bytes;
  failure.held_bytes = now.pool_bytes;
  throw failure;  // NOLINT(misc-throw-by-value-catch-by-reference): it is filled in first
}

}  // namespace weir::detail
