#include "device/lenders.hpp"

#include <mutex>

namespace weir::detail {

void lender_list::enrol(const std::shared_ptr<lender>& member) {
  const std::lock_guard lock(lock_);
  std::erase_if(members_, [](const auto& each) { return each.expired(); });
  members_.push_back(member);
}

std::vector<std::shared_ptr<lender>> lender_list::all_except(const lender* asker) {
  std::vector<std::shared_ptr<lender>> others;
  std::unique_lock lock(lock_);
  others.reserve(members_.size());
  for (const auto& each : members_) {
    if (auto member = each.lock()) others.push_back(std::move(member));
  }
  lock.unlock();  // before any of them can be let go
  std::erase_if(others, [&](const auto& each) { return each.get() == asker; });
  return others;
}

std::size_t lender_list::lendable_bytes(const lender* asker) {
  std::size_t bytes = 0;
  for (const auto& each : all_except(asker)) bytes += each->lendable_bytes();
  return bytes;
}

bool lender_list::borrow(const lender* asker, std::size_t least, std::size_t wanted) {
  if (lendable_bytes(asker) < least) return false;
  std::size_t lent = 0;
  for (const auto& each : all_except(asker)) {
    if (lent < wanted) lent += each->lend(wanted - lent);
  }
  return lent != 0;
}

}  // namespace weir::detail
