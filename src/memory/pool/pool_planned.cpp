// Placing a block where a prediction puts it, whatever that costs in waits and driver calls.

#include "memory/pool/pool_state.hpp"

namespace weir::detail {

layout pool_state::survey() {
  guard lock(lock_);
  return survey(lock);
}

layout pool_state::survey(guard& lock) {
  if (device_.capturing()) {
    throw error("cannot plan or make room on " + device_.info().name +
                " while one of its streams is being captured into a graph");
  }
  backing_.await_releases(lock);
  lock.unlock();
  const std::size_t lendable = backing_.traits().account->lendable_bytes(this);
  lock.lock();

  order_.begin_request();
  order_.collect(no_lane, 0);
  const auto reachable = [&](const block& each) {
    return order_.admits(each, no_lane, patience::any_fence);
  };
  std::vector<run> gaps;
  for_each_run(blocks_, shelf::frontier, blocks_.shelf_count() - 1, reachable,
               [&](const run& gap) { gaps.push_back(gap); });
  std::vector<std::size_t> segment_bytes;
  for (const auto& each : blocks_.segments()) segment_bytes.push_back(each.size);
  const std::size_t own = returnable_bytes(std::nullopt);
  return {backing_.rules(),
          std::move(segment_bytes),
          gaps,
          {.in_budget = as_signed(std::min(backing_.budget_left(), max_bytes) + own),
           .in_ledger = backing_.ledger_left() + as_signed(own + lendable)}};
}

std::optional<segment_id> pool_state::segment_of(const allocation& held) {
  const guard lock(lock_);
  return backing_.segment_of(held.base);
}

block_id pool_state::find_planned(const request& want, guard& lock) {
  for (;;) {
    const std::optional<layout::spot> spot = survey(lock).find(want.size);
    if (!spot) return no_block;
    if (spot->fresh_bytes != 0 && backing_.paged()) {
      if (!backing_.add_range(want.size, want.alignment)) return no_block;
      continue;
    }
    const std::optional<run> place =
        spot->fresh_bytes == 0 ? spot->place : start_of_empty_segment(spot->fresh_bytes, want.size);
    const block_id id =
        place ? claim(place, want) : start_segment(want, spot->fresh_bytes, sizing::exact);
    if (id != no_block) return id;
    if (!make_room(place ? want.size : spot->fresh_bytes, place, lock)) return no_block;
  }
}

/// An empty segment of just the planned size is as good as a new one.
std::optional<run> pool_state::start_of_empty_segment(std::size_t segment_bytes,
                                                      std::size_t size) const {
  std::optional<run> found;
  for (const run& empty : returnable_runs(std::nullopt)) {
    if (empty.bytes.size() == segment_bytes) found = run{empty.first, empty.segment, {0, size}};
  }
  return found;
}

}  // namespace weir::detail
