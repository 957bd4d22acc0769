#include "memory/pool/back_pressure.hpp"

#include <algorithm>
#include <chrono>

namespace weir::detail {
namespace {

/// A stream may always have this much freed but unfinished.
constexpr std::size_t least_backlog = 4 * mib;

/// A stream that makes no progress may be slow, or held by a gate that only this thread can open.
/// So its backlog may double after each wait, and a larger backlog gets a longer wait. A slow
/// stream then stops the growth soon, and a gate delays the host for a few seconds at worst.
constexpr std::chrono::milliseconds first_wait{50};
constexpr std::size_t most_times_longer = 8;

block_id middle_by_age(const offset_allocator& blocks, std::vector<block_id> parked) {
  const auto middle = parked.begin() + (std::ssize(parked) - 1) / 2;
  std::nth_element(parked.begin(), middle, parked.end(),
                   [&](block_id a, block_id b) { return blocks[a].freed_in < blocks[b].freed_in; });
  return *middle;
}

}  // namespace

bool hold_back_the_host(pool_parts& pool, stream_id asker, may_unlock lock) {
  const stream_table& streams = pool.order.streams();
  const stream_id behind = streams[asker].frees_went_to;
  if (behind == no_stream || !streams[behind].stream || pool.device.capturing()) return false;
  const stream_record& record = streams[behind];
  const std::size_t allowed = std::max(least_backlog, 2 * pool.stats.peak_live_bytes);
  if (record.parked_bytes <=
      std::max(allowed, record.is_stalled() ? 2 * record.parked_at_stall : 0))
    return false;

  const auto longest = first_wait * std::min(record.parked_bytes / allowed, most_times_longer);
  const block_id middle = middle_by_age(pool.blocks, pool.blocks.list(shelf::parked_by(behind)));
  wait_list older_half = pool.order.make_wait_list();
  pool.order.list_waits(whole_block(pool.blocks, middle), older_half);
  // The wait list keeps that record only if the stream is among those it waits for.
  const std::uint64_t waited_for = record.stream->id();
  const epoch before = record.stream->completed();
  if (!older_half.block_host_for(longest, lock)) {
    const stream_state* const now = streams[behind].stream.get();
    if (now != nullptr && now->id() == waited_for && now->completed() == before)
      pool.order.note_stall(behind);
  }
  pool.order.pay_for_looking(SIZE_MAX);
  pool.order.collect_known(asker);
  return true;
}

}  // namespace weir::detail
