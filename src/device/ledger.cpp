#include "device/ledger.hpp"

#include <algorithm>

#include "core/sizes.hpp"
#include "os/host_memory.hpp"

namespace weir::detail {

ledger::ledger(std::size_t capacity) : lines_{.capacity_bytes = std::min(capacity, max_bytes)} {}

std::int64_t ledger::balance_locked() const {
  return as_signed(lines_.capacity_bytes) -
         as_signed(lines_.kernel_stack_bytes + lines_.headroom_bytes + lines_.pool_bytes +
                   lines_.other_bytes);
}

std::int64_t ledger::balance() const {
  const std::lock_guard lock(lines_lock_);
  return balance_locked();
}

memory_usage ledger::usage() const {
  const std::lock_guard lock(lines_lock_);
  memory_usage now = lines_;
  now.available_bytes = at_least_zero(balance_locked());
  return now;
}

bool ledger::try_charge(line to, std::size_t bytes, std::size_t keep_free) {
  const std::lock_guard lock(lines_lock_);
  if (bytes > excess(at_least_zero(balance_locked()), keep_free)) return false;
  lines_.*to += bytes;
  return true;
}

void ledger::charge(line to, std::size_t bytes) noexcept {
  const std::lock_guard lock(lines_lock_);
  lines_.*to += bytes;
}

void ledger::refund(line from, std::size_t bytes) noexcept {
  const std::lock_guard lock(lines_lock_);
  lines_.*from -= bytes;
}

void ledger::set_headroom(std::size_t bytes) {
  const std::lock_guard lock(lines_lock_);
  lines_.headroom_bytes = bytes;
}

void ledger::reconcile(std::size_t free_bytes) {
  const std::lock_guard lock(lines_lock_);
  lines_.other_bytes =
      excess(lines_.capacity_bytes, free_bytes + lines_.pool_bytes + lines_.kernel_stack_bytes);
}

void ledger::enrol(const std::shared_ptr<lender>& member) {
  const std::lock_guard lock(lenders_mutex_);
  std::erase_if(lenders_, [](const auto& each) { return each.expired(); });
  lenders_.push_back(member);
}

std::vector<std::shared_ptr<lender>> ledger::lenders_except(const lender* asker) {
  std::vector<std::shared_ptr<lender>> others;
  std::unique_lock lock(lenders_mutex_);
  others.reserve(lenders_.size());
  for (const auto& each : lenders_) {
    if (auto member = each.lock()) others.push_back(std::move(member));
  }
  lock.unlock();  // before any of them can be let go
  std::erase_if(others, [&](const auto& each) { return each.get() == asker; });
  return others;
}

std::size_t ledger::lendable_bytes(const lender* asker) {
  std::size_t bytes = 0;
  for (const auto& each : lenders_except(asker)) bytes += each->lendable_bytes();
  return bytes;
}

bool ledger::borrow(const lender* asker, std::size_t least, std::size_t wanted) {
  if (lendable_bytes(asker) < least) return false;
  std::size_t lent = 0;
  for (const auto& each : lenders_except(asker)) {
    if (lent < wanted) lent += each->lend(wanted - lent);
  }
  return lent != 0;
}

const std::shared_ptr<ledger>& host_ledger() {
  // Never destroyed, since buffers may be freed during static destruction.
  static const auto* const host = new std::shared_ptr<ledger>(new ledger(host_memory_bytes()));
  return *host;
}

}  // namespace weir::detail
