#include "device/ledger.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace weir::detail {
namespace {

std::size_t host_memory_bytes() {
  std::size_t bytes = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) *
                      static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  // A container sees its own limit here, under version 2 or 1 of control groups.
  for (const char* file :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (std::size_t limit = 0; std::ifstream(file) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

}  // namespace

bool ledger::try_charge(std::size_t bytes) {
  std::size_t left = available_;
  while (left >= bytes) {
    if (available_.compare_exchange_weak(left, left - bytes)) return true;
  }
  return false;
}

void ledger::enrol(const std::shared_ptr<lender>& member) {
  const std::lock_guard lock(mutex_);
  std::erase_if(lenders_, [](const auto& each) { return each.expired(); });
  lenders_.push_back(member);
}

std::vector<std::shared_ptr<lender>> ledger::lenders_except(const lender* asker) {
  std::vector<std::shared_ptr<lender>> others;
  const std::lock_guard lock(mutex_);
  others.reserve(lenders_.size());
  for (const auto& each : lenders_) {
    auto member = each.lock();
    if (member && member.get() != asker) others.push_back(std::move(member));
  }
  return others;
}

ledger& host_ledger() {
  // Never destroyed, since buffers may be freed during static destruction.
  static auto* const host = new ledger(host_memory_bytes());
  return *host;
}

}  // namespace weir::detail
