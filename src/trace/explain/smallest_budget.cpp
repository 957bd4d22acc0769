// The smallest budget in which weir's pool runs a history, by replays on `sim`.

#include <algorithm>

#include <weir/sim.hpp>

#include "core/sizes.hpp"
#include "device/access.hpp"
#include "memory/pool/pool_state.hpp"
#include "trace/explain/explain.hpp"
#include "trace/replay/player.hpp"

namespace weir::detail {
namespace {

constexpr std::uint64_t sim_page = sim::options{}.page_bytes;
/// The search ends early when its replays have made this many calls, and are three at least.
constexpr std::size_t search_operations = 3'000'000;

struct full_trace {
  trace calls;
  std::vector<std::uint32_t> allocated;  // the block of each allocation
};

full_trace with_older_blocks(const history& past, const block_order& order) {
  full_trace made;
  trace& calls = made.calls;
  calls.operations.reserve(2 * past.blocks.size());
  std::vector<std::uint32_t> slot_of(past.blocks.size());
  std::vector<std::uint32_t> spare;
  std::size_t live = 0;
  const auto born = [&](std::uint32_t index) {
    const block_life& block = past.blocks[index];
    if (spare.empty()) spare.push_back(static_cast<std::uint32_t>(calls.slots++));
    calls.operations.push_back({block.bytes, slot_of[index] = spare.back(), block.stream, false});
    spare.pop_back();
    made.allocated.push_back(index);
    calls.queues = std::max<std::size_t>({calls.queues, block.stream + 1U, block.freed_on + 1U});
    calls.peak_live_bytes = std::max(calls.peak_live_bytes, live += block.bytes);
  };
  const auto died = [&](std::uint32_t index) {
    const block_life& block = past.blocks[index];
    calls.operations.push_back(
        {block.bytes, spare.emplace_back(slot_of[index]), block.freed_on, true});
    live -= block.bytes;
  };
  for (moment when = 0; when <= past.events; ++when) order.visit(when, born, died);
  return made;
}

/// The most that the pool held, or nothing if it ran out.
template <class Observer = player::unobserved>
std::optional<std::uint64_t> held_in(const trace& calls, std::optional<std::size_t> budget,
                                     Observer&& observer = {}) {
  const device gpu = sim::make_device();
  pool memory(gpu, {.budget = budget});
  std::vector<stream> streams;
  while (streams.size() < calls.queues) streams.push_back(gpu.make_stream());
  try {
    player(calls, memory, std::move(streams)).play(observer);
  } catch (const out_of_memory&) {
    return std::nullopt;
  }
  return memory.stats().peak_held_bytes;
}

struct address_taker : player::unobserved {
  void allocated(const operation& /*step*/, const buffer& block, const stream& /*on*/) {
    if (places == nullptr) return;
    const allocation& held = access::allocation_of(block);
    const std::vector<run> parts = held.pool->place_of(held);
    const std::uint32_t index = blocks[next++];
    places->addresses[index] = granule + parts.front().bytes.begin;
    if (parts.size() == 1) return;
    for (const run& each : parts)
      places->pieces[index].push_back({granule + each.bytes.begin, granule + each.bytes.end});
  }

  const std::vector<std::uint32_t>& blocks;
  placed_blocks* places;
  std::size_t next = 0;
};

}  // namespace

std::optional<found_budget> find_smallest_budget(const history& past, const block_order& order,
                                                 placed_blocks* places) {
  const full_trace whole = with_older_blocks(past, order);
  const trace& calls = whole.calls;
  if (calls.peak_live_bytes == 0) return found_budget{};
  if (places != nullptr) places->addresses.resize(past.blocks.size());
  const auto unbounded = held_in(calls, std::nullopt, address_taker{{}, whole.allocated, places});
  if (!unbounded) return std::nullopt;

  std::uint64_t runs = *unbounded;
  std::uint64_t fails = 0;
  std::size_t replays = 1;
  for (const std::uint64_t unit : {sim_page, std::uint64_t{granule}}) {
    fails = round_up(calls.peak_live_bytes, unit) - unit;
    while (runs - fails > unit &&
           (replays < 3 || replays * calls.operations.size() < search_operations)) {
      // The answer is mostly near the live peak.
      const std::uint64_t tried =
          fails + std::max<std::uint64_t>(unit, round_down((runs - fails) / 3, unit));
      (held_in(calls, tried) ? runs : fails) = tried;
      ++replays;
    }
    if (runs > sim_page) break;  // only a budget below a page is used to the byte
  }
  return found_budget{runs, runs - fails};
}

}  // namespace weir::detail
