#include "memory/pool/reclaim.hpp"

#include <algorithm>
#include <chrono>

#include "os/host_pages.hpp"

namespace weir::detail {
namespace {

/// How many blocks or gaps are compared at a time.
constexpr std::size_t batch = 16;
/// How long the host waits, below the limit, for frees that could go back.
constexpr std::chrono::milliseconds brief_wait{50};
/// How long even an idle stream may take to pass a new fence.
constexpr std::chrono::milliseconds fence_latency{1};

std::size_t bytes_in(const std::vector<run>& parts) {
  std::size_t bytes = 0;
  for (const run& each : parts) bytes += each.bytes.size();
  return bytes;
}

}  // namespace

gap_map& reclaimer::survey(std::optional<std::size_t> one_request) {
  backing& source = *pool_.source;
  pool_.order.collect(no_stream, lock_);
  const auto ledger_suffices = [&](std::size_t bytes) {
    const std::size_t most_pinned = bytes + growth_rules::small_segment + source.rules().page_bytes;
    return source.ledger_left() >= as_signed(std::min(most_pinned, source.budget_left()));
  };
  std::size_t lendable = 0;
  if (!one_request || !ledger_suffices(*one_request)) {
    lendable = lock_.without(
        [&] { return source.traits().account->lenders().lendable_bytes(pool_.self); });
  }
  const std::size_t leaving = leaving_shared_bytes();
  if (pool_.order.has_stuck_stream()) pool_.order.peel_all();
  gap_map& gaps = pool_.gaps->current();
  // The map takes pages that sleep for held ones.
  const std::size_t counted = source.charged_bytes() + source.sleeping().bytes();
  gaps.set_limits({.by_budget = as_signed(std::min(source.own_budget(), max_bytes) + leaving +
                                          source.sleeping().bytes()),
                   .by_ledger = source.ledger_left() + as_signed(counted + lendable)});
  return gaps;
}

std::size_t reclaimer::leaving_shared_bytes() {
  if (pool_.source->shared_bytes() == 0) return 0;
  return lock_.without([&] { return pool_.source->shared()->leaving.lendable_bytes(); });
}

/// The parts of a free stretch that could go back, above and below what is spared.
std::array<extent, 2> reclaimer::returnable(const run& free) const {
  const auto of = [&](extent bytes) {
    return bytes.size() != 0 ? pool_.source->returnable(free.segment, bytes) : extent{};
  };
  if (!spared_ || spared_->segment != free.segment) return {of(free.bytes)};
  return {of(overlap_of(free.bytes, {spared_->bytes.end, SIZE_MAX})),
          of(overlap_of(free.bytes, {0, spared_->bytes.begin}))};
}

void reclaimer::add_returnable(const run& free, std::vector<run>& parts) const {
  for (const extent part : returnable(free)) {
    if (part.size() != 0) parts.push_back({free.first, free.segment, part});
  }
}

/// The largest first, for the fewest driver calls.
std::vector<run> reclaimer::largest_returnable(shelf_id on, std::size_t most) const {
  std::vector<block_id> ids;
  blocks_.list_largest(on, most, ids);
  std::vector<run> parts;
  for (const block_id id : ids) add_returnable(whole_block(blocks_, id), parts);
  std::stable_sort(parts.begin(), parts.end(),
                   [](const run& a, const run& b) { return a.bytes.size() > b.bytes.size(); });
  return parts;
}

std::size_t reclaimer::return_idle(std::size_t bytes) {
  if (bytes == SIZE_MAX) return return_parts(largest_returnable(shelf::idle, SIZE_MAX), bytes);
  std::size_t given = 0;
  while (given < bytes) {
    const std::size_t more = return_parts(largest_returnable(shelf::idle, batch), bytes - given);
    if (more == 0) break;
    given += more;
  }
  return given;
}

// The first wait leaves the blocks where other threads can take them in stream order. The second
// has them set aside, or a stream that keeps freeing beside them would keep them pending for ever.
std::size_t reclaimer::return_any(std::size_t bytes) {
  const std::size_t given = return_idle(bytes);
  if (given >= bytes) return given;
  std::vector<run> parts = choose_among_gaps(bytes - given);
  wait_list waits = pool_.order.make_wait_list();
  for (const run& each : parts) pool_.order.list_waits(each, waits);
  if (!waits.empty()) {
    waits.block_host(lock_);
    pool_.order.collect_known(no_stream);
    parts = choose_among_gaps(bytes - given);
  }
  return given + return_parts(parts, bytes - given);
}

/// Parts that add up to `bytes` if there are so many, and of those seen, the ones without a wait.
std::vector<run> reclaimer::choose_among_gaps(std::size_t bytes) {
  gap_map& gaps = pool_.gaps->current();
  std::vector<run> parts;
  std::vector<gap_map::gap> swept;
  std::size_t found_bytes = 0;
  gaps.for_each_unswept([&](const gap_map::gap& free) {
    const std::size_t before = parts.size();
    if (!add_held_parts(free, parts)) swept.push_back(free);
    for (std::size_t i = before; i < parts.size(); ++i) found_bytes += parts[i].bytes.size();
    return found_bytes < bytes || parts.size() < batch / 4;
  });
  for (const gap_map::gap& each : swept) gaps.set_swept(each.segment, each.bytes.begin, true);

  std::stable_partition(parts.begin(), parts.end(), [&](const run& part) {
    return all_blocks(blocks_, part, [&](block_id id) {
      return pool_.order.admits(id, no_stream, wait_policy::none);
    });
  });
  std::size_t count = 0;
  for (; count < parts.size() && bytes != 0; ++count) {
    parts[count].bytes = pool_.source->portion(parts[count], bytes);
    bytes = excess(bytes, parts[count].bytes.size());
  }
  parts.resize(count);
  return parts;
}

/// Returns whether the gap has, or is about to have, any memory that could go back some day.
bool reclaimer::add_held_parts(const gap_map::gap& free, std::vector<run>& parts) const {
  std::vector<block_id> seeds;
  bool any = false;
  for_each_block(blocks_, pool_.gaps->blocks_of(free), [&](block_id id) {
    seeds.push_back(id);
    any |= blocks_[id].is_in_transit();
  });
  // A stream may have got on since the map was drawn, and a run would then reach into the next gap.
  const auto is_held = [&](block_id id) {
    return blocks_[id].is_free() && overlap_of(blocks_[id].bytes(), free.bytes).size() != 0 &&
           pool_.order.admits(id, no_stream, wait_policy::any);
  };
  for_each_run(blocks_, seeds, is_held, [&](const run& held) {
    any |= pool_.source->returnable(held.segment, held.bytes).size() != 0;
    add_returnable(held, parts);
  });
  return any;
}

std::size_t reclaimer::return_parts(const std::vector<run>& parts, std::size_t bytes) {
  if (parts.empty()) return 0;
  const transit::scope returning(pool_.under_way, transit::other);
  wait_list waits = pool_.order.make_wait_list();
  std::vector<block_id> aside;
  aside.reserve(parts.size());
  std::size_t given = 0;
  try {
    for (auto part = parts.begin(); part != parts.end() && given < bytes; ++part) {
      const run portion{part->first, part->segment, pool_.source->portion(*part, bytes - given)};
      aside.push_back(pool_.order.set_aside(portion, no_stream, waits));
      given += portion.bytes.size();
    }
    waits.block_host(lock_);
    for (; !aside.empty(); aside.pop_back()) pool_.source->return_to_driver(aside.back(), lock_);
  } catch (...) {
    for (const block_id id : aside) pool_.order.put_back(id, waits);
    throw;
  }
  return given;
}

bool reclaimer::make_room(std::size_t missing, bool driver_refused) {
  const backing& source = *pool_.source;
  const auto over_ledger = [&] { return at_least_zero(as_signed(missing) - source.ledger_left()); };
  const std::size_t short_by = std::max(excess(missing, source.budget_left()), over_ledger());
  if (short_by == 0) {
    // Unless the driver has less than the ledger says, another thread has just made room.
    return !driver_refused || return_any(missing) != 0 || borrow(missing);
  }
  if (return_any(short_by) != 0) return true;
  if (await_leaving_shared(missing)) return true;
  if (over_ledger() != 0 && borrow(over_ledger())) return true;
  return source.room() >= missing;
}

bool reclaimer::await_leaving_shared(std::size_t missing) {
  const backing& source = *pool_.source;
  const std::size_t over_budget = excess(missing, source.budget_left());
  if (over_budget == 0 || source.shared_bytes() == 0) return false;
  return lock_.without([&] { return source.shared()->leaving.borrow(nullptr, 1, over_budget); });
}

bool reclaimer::borrow_all_that_lacks(std::size_t missing) {
  const backing& source = *pool_.source;
  if (missing > source.budget_left()) return await_leaving_shared(missing);
  const std::size_t lacking = at_least_zero(as_signed(missing) - source.ledger_left());
  return lacking != 0 && borrow(lacking, lacking);
}

bool reclaimer::return_page_across(const run& place) {
  const std::size_t smallest = pool_.source->rules().page_bytes;
  if (smallest == 0) return false;
  for (const std::size_t edge :
       {round_down(place.bytes.begin, smallest), round_up(place.bytes.end, smallest)}) {
    run page{place.first, place.segment, pool_.source->pages()[place.segment].page_at(edge)};
    if (page.bytes.begin == edge) continue;
    while (blocks_[page.first].offset > page.bytes.begin) page.first = blocks_[page.first].before;
    const auto can_go = [&](block_id id) {
      return blocks_[id].is_free() && pool_.order.admits(id, no_stream, wait_policy::any);
    };
    if (all_blocks(blocks_, page, can_go)) return return_parts({page}, SIZE_MAX) != 0;
  }
  return false;
}

std::optional<run> reclaimer::find_movable(std::size_t bytes, stream_id asker) const {
  std::optional<run> best;
  for (const shelf_id on : {shelf::idle, asker}) {
    for (run part : largest_returnable(on, batch)) {
      part.bytes = pages_within(part.bytes, huge_page_bytes);
      const bool is_done = pool_.order.admits(part.first, no_stream, wait_policy::none);
      if (is_done && part.bytes.size() > (best ? best->bytes.size() : 0)) best = part;
    }
  }
  if (best) best->bytes = pool_.source->portion(*best, bytes);
  return best;
}

bool reclaimer::await_own_frees(stream_id asker) {
  if (bytes_in(largest_returnable(asker, batch)) < huge_page_bytes) return false;
  passes_soon(asker, pool_.order.streams()[asker].last_free);
  return true;
}

bool reclaimer::borrow(std::size_t wanted, std::size_t least) {
  return lock_.without(
      [&] { return pool_.source->traits().account->lenders().borrow(pool_.self, least, wanted); });
}

bool reclaimer::return_passed_over(std::size_t bytes, stream_id asker) {
  const std::size_t idle = bytes_in(largest_returnable(shelf::idle, batch));
  const std::size_t own = bytes_in(largest_returnable(asker, batch));
  if (idle + own == 0) return false;
  if (!lock_.without([&] { return pool_.device.allows_a_release(); })) return true;
  // Such a driver would hold the host for as long as any stream stalls.
  if (pool_.source->traits().release_waits_for_device && !all_streams_finish(asker)) return true;
  const std::size_t given = return_idle(bytes);
  if (given < bytes && own != 0 && finishes_soon(asker, pool_.order.streams()[asker].last_free))
    return_idle(bytes - given);
  if (!pool_.order.streams().several()) {
    for (const block_id kept : blocks_.list(shelf::idle)) pool_.order.assign_if_alone(kept, asker);
  }
  return true;
}

/// A stream that has not moved since it was last given time gets none.
bool reclaimer::passes_soon(stream_id asker, epoch point) {
  wait_list own = pool_.order.make_wait_list();
  own.add(asker, point);
  const bool stalled = pool_.order.streams()[asker].is_stalled();
  const bool finished =
      own.block_host_for(stalled ? std::chrono::milliseconds(0) : brief_wait, lock_);
  if (!finished) pool_.order.note_stall(asker);
  return finished;
}

bool reclaimer::finishes_soon(stream_id asker, epoch point) {
  const bool finished = passes_soon(asker, point);
  pool_.order.collect_known(no_stream);
  return finished;
}

/// Whether all the work of the pool's streams is done, or in the asker's case, soon will be.
bool reclaimer::all_streams_finish(stream_id asker) {
  const stream_table& streams = pool_.order.streams();
  wait_list others = pool_.order.make_wait_list();
  streams.for_each([&](stream_id id) {
    // An eager stream may not be fenced now, so the open epoch of one never passes.
    const stream_state& each = *streams[id].stream;
    if (id != asker && streams[id].graph == nullptr)
      others.add(id, each.takes_work() ? each.open() : each.sealed());
  });
  if (!others.block_host_for(fence_latency, lock_)) return false;
  stream_state& own = *streams[asker].stream;
  return finishes_soon(asker, lock_.without([&] { return own.seal(); }));
}

}  // namespace weir::detail
