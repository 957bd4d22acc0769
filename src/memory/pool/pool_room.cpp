// Making room at the limit: giving back the memory under free blocks, here or in sibling pools.

#include <algorithm>

#include "memory/pool/pool_state.hpp"

namespace weir::detail {

/// Gets ready for a block at `place`, or in new memory. False if nothing more can be done; in that
/// case it has neither waited nor given anything back, unless the driver is what refuses.
bool pool_state::make_room(std::size_t size, const std::optional<run>& place, guard& lock) {
  if (device_.capturing()) return false;
  if (backing_.await_releases(lock)) return true;
  const std::size_t missing = backing_.missing_bytes(place, size);
  const std::size_t over_budget = excess(missing, backing_.budget_left());
  const std::size_t over_ledger =
      missing == 0 ? 0 : at_least_zero(as_signed(missing) - backing_.ledger_left());
  const std::size_t short_by = std::max(over_budget, over_ledger);
  const std::vector<event> waits = host_waits_at(place);
  if (short_by == 0 && wait_unlocked(waits, lock)) return true;
  if (short_by == 0 && !backing_.refused()) return true;  // a sibling has just made room

  order_.collect(no_lane, 0);
  const std::size_t own = returnable_bytes(place);
  if (short_by == 0) return give_back(missing, place, lock) != 0 || borrow(1, missing, lock);
  if (over_budget > own) return false;
  if (short_by > own) return borrow(short_by - own, short_by - own, lock);
  return give_back(short_by, place, lock) != 0;
}

/// Has the other pools on the device give back `wanted` bytes, if they can spare `least`.
bool pool_state::borrow(std::size_t least, std::size_t wanted, guard& lock) {
  lock.unlock();
  const bool lent = account().borrow(this, least, wanted);
  lock.lock();
  return lent;
}

std::size_t pool_state::lendable_bytes() {
  if (device_.capturing()) return 0;
  guard lock(lock_);
  backing_.await_releases(lock);
  order_.begin_request();
  order_.collect(no_lane, 0);
  return returnable_bytes(std::nullopt);
}

std::size_t pool_state::lend(std::size_t bytes) {
  if (device_.capturing()) return 0;
  guard lock(lock_);
  return give_back(bytes, std::nullopt, lock);
}

/// Gives back idle memory, and waits for more to become idle until `bytes` have gone.
std::size_t pool_state::give_back(std::size_t bytes, const std::optional<run>& keep, guard& lock) {
  std::size_t given = backing_.give_back(bytes, keep);
  backing_.release_retired(lock);
  while (given < bytes && wait_unlocked(frees_that_matter(bytes - given, keep), lock)) {
    order_.begin_request();
    order_.collect(no_lane, 0);
    given += backing_.give_back(bytes - given, keep);
    backing_.release_retired(lock);
  }
  return given;
}

/// The stretches that could go back once their fenced frees are done.
std::vector<run> pool_state::returnable_runs(const std::optional<run>& keep) const {
  const auto fenced = [&](const block& each) {
    return each.is_free() && order_.admits(each, no_lane, patience::any_fence);
  };
  std::vector<run> parts;
  for_each_run(blocks_, shelf::parked, blocks_.shelf_count() - 1, fenced, [&](const run& free) {
    for (const extent part : backing_.returnable(free, keep)) {
      if (part.size() != 0) parts.push_back({free.first, free.segment, part});
    }
  });
  return parts;
}

std::size_t pool_state::returnable_bytes(const std::optional<run>& keep) const {
  std::size_t bytes = 0;
  for (const run& part : returnable_runs(keep)) bytes += part.bytes.size();
  return bytes;
}

/// The largest pending blocks that lie on returnable memory, `bytes` of them.
std::vector<event> pool_state::frees_that_matter(std::size_t bytes,
                                                 const std::optional<run>& keep) const {
  std::vector<block_id> pending;
  for (const run& part : returnable_runs(keep)) {
    for_each_block(blocks_, part, [&](block_id id) {
      if (blocks_[id].shelf != shelf::idle) pending.push_back(id);
    });
  }
  std::sort(pending.begin(), pending.end(),
            [&](block_id a, block_id b) { return blocks_[a].size > blocks_[b].size; });
  std::vector<event> waits;
  for (auto id = pending.begin(); id != pending.end() && bytes != 0; ++id) {
    order_.list_waits(blocks_[*id], waits);
    bytes = excess(bytes, blocks_[*id].size);
  }
  return waits;
}

/// The only place where a pool blocks. Returns whether there was anything to wait for.
bool pool_state::wait_unlocked(const std::vector<event>& waits, guard& lock) {
  if (waits.empty()) return false;
  ++stats_.host_waits;
  lock.unlock();
  for (const event& each : waits) each.synchronize();
  lock.lock();
  return true;
}

}  // namespace weir::detail
