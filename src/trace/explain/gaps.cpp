#include "trace/explain/gaps.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <utility>

#include "core/sizes.hpp"

namespace weir::detail {
namespace {

// PyTorch's allocator.
constexpr std::uint64_t torch_small_request = mib;
constexpr std::uint64_t torch_small_segment = 2 * mib;

std::uint64_t torch_segment_for(std::uint64_t bytes) {
  if (bytes <= torch_small_request) return torch_small_segment;
  return bytes < 10 * mib ? 20 * mib : round_up(bytes, 2 * mib);
}

using block_iterator = std::vector<const block_life*>::const_iterator;

class segment_walk {
 public:
  segment_walk(const history& past, moment when, segment_owner asker, gap_survey& found)
      : past_(past), when_(when), asker_(asker), found_(found) {}

  void add(extent segment, segment_owner owner, block_iterator first, block_iterator last) {
    owner_ = owner;
    empty_ = first == last;
    std::uint64_t at = segment.begin;
    std::uint64_t after_last_in_use = at;
    for (; first != last; ++first) {
      const block_life& each = **first;
      add_gap(excess(each.address, at));
      const std::uint64_t next = first + 1 != last ? first[1]->address : segment.end;
      const std::uint64_t size = extent_of(each, next - each.address, segment.size());
      found_.unused.rounding_bytes += excess(size, each.bytes);
      at = each.address + size;
      if (each.given_back < when_ || (each.given_back == when_ && each.died == never)) {
        found_.unused.pending_bytes += each.bytes;
      } else {
        add_future_gap(excess(each.address, std::exchange(after_last_in_use, at)));
      }
    }
    add_gap(excess(segment.end, at));
    add_future_gap(excess(segment.end, after_last_in_use));
  }

 private:
  [[nodiscard]] std::uint64_t extent_of(const block_life& block, std::uint64_t room,
                                        std::uint64_t segment_bytes) const {
    if (const auto known = past_.last_extents.find(block.address);
        block.died == never && known != past_.last_extents.end()) {
      return std::min(known->second, room);
    }
    const std::uint64_t rounded =
        std::min<std::uint64_t>(round_up(block.bytes, past_.granule), room);
    // In a large segment PyTorch splits off no remainder of 1 MiB or less.
    const bool keeps_remainder = past_.knows_holdings && !past_.by_weir && !past_.in_pages &&
                                 segment_bytes > torch_small_segment &&
                                 block.bytes > torch_small_request;
    return keeps_remainder && room - rounded <= torch_small_request ? room : rounded;
  }

  void add_gap(std::uint64_t bytes) {
    unused_memory& unused = found_.unused;
    std::uint64_t& of_own = empty_ ? unused.cached_bytes : unused.split_bytes;
    (owner_ == asker_ ? of_own : unused.other_stream_bytes) += bytes;
    if (owner_ == asker_) found_.largest_own = std::max(found_.largest_own, bytes);
    if (owner_.pool != 0) found_.free_in_private_pools += bytes;
    if (owner_.pool != 0 && owner_ != asker_) unused.private_pool_bytes += bytes;
  }

  void add_future_gap(std::uint64_t bytes) {
    if (owner_.pool != asker_.pool) return;
    found_.largest_once_frees_complete = std::max(found_.largest_once_frees_complete, bytes);
  }

  const history& past_;
  moment when_;
  segment_owner asker_;
  gap_survey& found_;
  segment_owner owner_;
  bool empty_ = true;
};

/// Puts the pieces of each stitched block in its place. They are kept in `pieces`.
void unstitch(const history& past, std::vector<const block_life*>& live,
              std::deque<block_life>& pieces) {
  if (past.pieces.empty()) return;
  for (const block_life* each : std::exchange(live, {})) {
    past.for_each_piece(*each, [&](extent part) {
      block_life& piece = pieces.emplace_back(*each);
      piece.address = part.begin;
      piece.bytes = part.size();
    });
  }
  for (const block_life& each : pieces) live.push_back(&each);
}

oom_cause cause_in_a_snapshot(const failed_request& request, const gap_survey& gaps) {
  const std::uint64_t wanted = request.bytes;
  const std::uint64_t available = request.available_bytes.value_or(0);
  const std::uint64_t reusable = gaps.unused.free_bytes() + gaps.unused.pending_bytes;
  if (gaps.largest_own < wanted && gaps.largest_once_frees_complete >= wanted) {
    return oom_cause::streams;
  }
  if (reusable < wanted && available >= torch_segment_for(wanted)) return oom_cause::unknown;
  // What the driver has left is of use only if it falls short for want of the cached bytes.
  const bool enough = reusable >= wanted || (available < wanted && reusable + available >= wanted);
  if (!enough) return oom_cause::capacity;
  return 2 * gaps.free_in_private_pools > reusable ? oom_cause::private_pool
                                                   : oom_cause::fragmentation;
}

oom_cause cause_in_a_recording(const failed_request& request) {
  const std::uint64_t available = request.available_bytes.value_or(0);
  if (request.free_bytes.value_or(0) + available < request.bytes) return oom_cause::capacity;
  if (2 * request.graph_bytes > request.free_bytes.value_or(0)) return oom_cause::private_pool;
  if (request.largest_free_bytes >= request.bytes && request.pending_bytes > 0U) {
    return oom_cause::streams;
  }
  return available >= request.bytes && request.free_bytes < request.bytes
             ? oom_cause::unknown
             : oom_cause::fragmentation;
}

oom_cause cause_of(const history& past, const failed_request& request, const gap_survey* gaps) {
  if (past.by_weir) return cause_in_a_recording(request);
  if (past.knows_holdings && gaps != nullptr) return cause_in_a_snapshot(request, *gaps);
  if (!request.free_bytes) return oom_cause::unknown;
  const bool enough = request.free_bytes >= request.bytes;
  if (gaps == nullptr) return enough ? oom_cause::fragmentation : oom_cause::capacity;
  // An RMM log: only addresses that were in use before are known to exist.
  return enough && gaps->largest_own < request.bytes ? oom_cause::fragmentation
                                                     : oom_cause::unknown;
}

std::string advice_for(const history& past, oom_cause cause) {
  if (cause == oom_cause::capacity) return "hold less at once, or use more memory";
  if (cause == oom_cause::streams) {
    return "the room belongs to another stream or waits for one; allocate on one stream, or "
           "synchronize first";
  }
  if (cause == oom_cause::unknown) {
    return past.knows_holdings ? "the driver reported enough; look for a limit on the process"
                               : "the trace does not tell how much memory there was";
  }
  if (cause == oom_cause::private_pool) {
    return "a graph's private pool keeps the free memory; capture the largest graph first, share "
           "one pool, or delete graphs";
  }
  if (past.by_weir && past.could_use_pages && !past.in_pages) {
    return "turn off driver_allocated, so that the pool can give back single pages";
  }
  return "allocate the large and long-lived blocks first, or leave more room";
}

}  // namespace

gap_survey survey_gaps(const history& past, const held_ranges& held,
                       std::vector<const block_life*> live, moment when, segment_owner asker) {
  std::deque<block_life> pieces;
  unstitch(past, live, pieces);
  std::sort(live.begin(), live.end(), [](auto* a, auto* b) { return a->address < b->address; });
  const auto first_from = [&](std::uint64_t address) {
    return std::partition_point(live.cbegin(), live.cend(),
                                [&](auto* each) { return each->address < address; });
  };
  // Only PyTorch's segments belong to streams.
  const bool owned = past.knows_holdings && !past.by_weir;
  gap_survey found;
  segment_walk walk(past, when, asker, found);
  for (const auto& [start, each] : held.by_start()) {
    walk.add({start, each.end}, owned ? each.tag : asker, first_from(start), first_from(each.end));
  }
  return found;
}

void judge_failure(const history& past, const gap_survey* gaps, explained_failure& failure) {
  failed_request& request = failure.request;
  const memory_state& state = failure.state;
  if (gaps != nullptr) {
    request.free_bytes = gaps->unused.free_bytes();
    if (!request.largest_free_bytes) request.largest_free_bytes = gaps->largest_own;
    if (!request.pending_bytes && past.knows_holdings)
      request.pending_bytes = gaps->unused.pending_bytes;
  } else if (!request.free_bytes && state.held_bytes) {
    request.free_bytes = excess(*state.held_bytes, state.live_bytes());
  }
  failure.cause = cause_of(past, request, gaps);
  failure.advice = advice_for(past, failure.cause);
}

const char* name_of(oom_cause cause) {
  constexpr std::array names{"capacity", "fragmentation", "streams", "private_pool", "unknown"};
  return names.at(static_cast<std::size_t>(cause));
}

}  // namespace weir::detail
