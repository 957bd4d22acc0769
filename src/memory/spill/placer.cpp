#include "memory/spill/placer.hpp"

#include "core/log.hpp"

namespace weir::detail {

spill_placer::spill_placer(const spill_options& options, witness on_spill)
    : on_spill_(on_spill), planner_(options.reserve) {
  if (!(options.reserve >= 0 && options.reserve <= 1))
    throw invalid_argument("the reserve is a share of the device, from 0 to 1");
}

spill_planner::card spill_placer::look_at(pool_state& on_device, std::size_t left_bytes) {
  if (looks_++ % 1024 == 0) on_device.device().reconcile();
  const pool_state::occupancy now = on_device.occupied();
  return {excess(now.most_bytes, left_bytes), now.used_bytes};
}

spill_placer::key spill_placer::place(request wanted, pool_state& on_device, pool_state& on_host,
                                      const std::function<key(pool_state&)>& take) {
  const std::size_t bytes = wanted.bytes;
  const spill_planner::card card = look_at(on_device, wanted.leaves_bytes);
  std::unique_lock lock(lock_);
  const std::shared_ptr<spill_planner::life> block = planner_.begin(bytes, card);
  bool is_on_host =
      wanted.may_spill && (block->is_on_host || bytes > excess(card.bytes, card.used_bytes));
  const bool was_for_the_card = !is_on_host;
  lock.unlock();

  const auto call_off = [&] {
    const std::lock_guard again(lock_);
    planner_.settle(*block, false);
    planner_.end(*block);
  };
  key made = 0;
  try {
    made = take(is_on_host ? on_host : on_device);
    if (made == 0 && wanted.may_spill) {
      is_on_host = !is_on_host;
      made = take(is_on_host ? on_host : on_device);
    } else if (made == 0) {
      const ledger::into_the_headroom meanwhile;
      made = take(on_device);
    }
  } catch (...) {
    call_off();
    throw;
  }
  if (made == 0) {
    call_off();
    has_failed_ = true;
    return 0;
  }

  std::uint32_t origin = 0;
  if (is_on_host) {
    const bool is_the_first = !has_spilled_.exchange(true);
    if (on_spill_ != nullptr)
      origin = on_spill_(is_the_first ? on_device.device().info().name.c_str() : nullptr);
    if (is_the_first)
      log(log_level::warning,
          [&] { return on_device.device().info().name + ": blocks now spill to host memory"; });
  }
  const std::lock_guard again(lock_);
  if (is_on_host && was_for_the_card) planner_.note_refusal(*block, card);
  planner_.settle(*block, is_on_host);
  blocks_[made] = block;
  so_far_.card_bytes = card.bytes;
  so_far_.peak_bytes = std::max(so_far_.peak_bytes, card.used_bytes + host_bytes_ + bytes);
  if (is_on_host) {
    tally& its = by_origin_[origin];
    on_host_[made] = {bytes, origin};
    its.peak_bytes = std::max(its.peak_bytes, its.bytes += bytes);
    host_bytes_ += bytes;
  }
  return made;
}

bool spill_placer::end(key block) noexcept {
  const std::lock_guard lock(lock_);
  const auto found = blocks_.extract(block);
  if (!found) return false;
  planner_.end(*found.mapped());
  leave_the_host(block);
  return found.mapped()->is_on_host;
}

void spill_placer::note_move(key block, bool to_the_host) noexcept {
  const std::lock_guard lock(lock_);
  if (const auto found = blocks_.find(block); found != blocks_.end())
    found->second->is_on_host = to_the_host;
  leave_the_host(block);
}

void spill_placer::leave_the_host(key block) noexcept {
  if (const auto there = on_host_.extract(block)) {
    by_origin_.find(there.mapped().origin)->second.bytes -= there.mapped().bytes;
    host_bytes_ -= there.mapped().bytes;
  }
}

void spill_placer::begin_work(std::uint64_t name, bool rereads, std::span<const use> given) {
  const std::lock_guard lock(lock_);
  planner_.begin_work(name, rereads);
  note(given);
}

void spill_placer::end_work(std::span<const use> made) {
  const std::lock_guard lock(lock_);
  note(made);
  planner_.end_work();
}

void spill_placer::note(std::span<const use> uses) {
  for (const use& each : uses) {
    if (const auto found = blocks_.find(each.block); found != blocks_.end())
      planner_.note_use(*found->second, each.bytes, each.is_reread);
  }
}

bool spill_placer::is_on_host(key address) {
  if (!has_spilled_.load(std::memory_order_relaxed)) return false;
  const std::lock_guard lock(lock_);
  const auto after = on_host_.upper_bound(address);
  return after != on_host_.begin() &&
         address - std::prev(after)->first < std::prev(after)->second.bytes;
}

spill_placer::summary spill_placer::sum_up() {
  const std::lock_guard lock(lock_);
  summary all = so_far_;
  all.has_failed = has_failed_;
  all.better_reserve = planner_.better_reserve(all.card_bytes);
  for (const auto& [origin, its] : by_origin_) all.peak_by_origin[origin] = its.peak_bytes;
  return all;
}

}  // namespace weir::detail
