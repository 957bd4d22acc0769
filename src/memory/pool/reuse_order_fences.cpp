// Moving free blocks between streams: fencing, polling and waiting.

#include <algorithm>

#include "device/access.hpp"
#include "memory/pool/reuse_order.hpp"

namespace weir::detail {

/// Seals the lane's stream through an epoch if that is allowed, and gives the completed epoch.
epoch reuse_order::advance(lane& other, epoch seal_through) {
  stream_state& stream = *other.stream;
  try {
    if (const epoch sealed = stream.sealed(); sealed < seal_through && stream.takes_late_fences()) {
      if (std::exchange(other.sealed_in, request_) != request_) other.early = sealed;
      if (stream.seal_through(seal_through)) ++stats_.fences;
      other.polled_in = 0;
    }
    if (std::exchange(other.polled_in, request_) != request_) return stream.poll();
  } catch (const error&) {
    // A failing stream keeps its blocks. Its owner hears of the failure; this request goes on.
  }
  return stream.completed();
}

/// Makes idle the blocks on a lane's shelf that are done. Returns whether there were any.
bool reuse_order::retire(lane_id id, lane_id asker, epoch completed) {
  lane& other = at(id);
  if (completed >= other.last_free) {
    other.last_free = 0;
    return blocks_.make_all_idle(id, asker);
  }
  if (completed <= other.retired) return false;
  scratch_.clear();
  blocks_.list(id, id, scratch_);
  bool any = false;
  for (const block_id free : scratch_) {
    if (blocks_[free].stamp > completed) continue;
    blocks_.make_idle(free, asker);
    any = true;
  }
  other.retired = completed;
  return any;
}

hole_search reuse_order::collect_a_hole(lane_id asker, std::size_t size) {
  constexpr std::size_t enough_busy_streams = 4;
  std::size_t busy = 0;
  block_id best = no_block;
  for (std::size_t left = lanes_.size(); left != 0; --left) {
    const lane_id id = next_victim_;
    next_victim_ = id + 1 < lanes_end() ? id + 1 : shelf::first_owner;
    const block_id hole = id == asker ? no_block : blocks_.best_hole(id, size);
    if (hole == no_block) continue;
    if (retire(id, asker, advance(at(id), blocks_[hole].stamp))) return {.made_idle = true};
    if (admits(blocks_[hole], asker, patience::early_fences) &&
        (best == no_block || blocks_[hole].size < blocks_[best].size)) {
      best = hole;
    }
    if (++busy >= enough_busy_streams && best != no_block) return {.behind_early_fence = best};
  }
  return {};
}

std::size_t reuse_order::listed_bytes() const {
  std::size_t bytes = 0;
  for (const block_id id : scratch_) bytes += blocks_[id].size;
  return bytes;
}

bool reuse_order::collect(lane_id asker, std::size_t worth_a_fence) {
  bool any = collect_parked(asker, worth_a_fence);
  for (lane_id id = shelf::first_owner; id < lanes_end(); ++id) {
    if (id != asker && at(id).last_free != 0) any |= collect_shelf(id, asker, worth_a_fence);
  }
  return any;
}

bool reuse_order::collect_shelf(lane_id id, lane_id asker, std::size_t worth_a_fence) {
  scratch_.clear();
  blocks_.list(id, id, scratch_);
  if (scratch_.empty()) return false;
  blocks_.reserve(2 * scratch_.size());
  epoch newest = 0;
  for (const block_id free : scratch_) newest = std::max(newest, blocks_[free].stamp);
  const epoch completed = advance(at(id), listed_bytes() >= worth_a_fence ? newest : 0);
  if (retire(id, asker, completed)) {
    scratch_.clear();
    blocks_.list(id, id, scratch_);
  }
  for (const block_id free : scratch_) blocks_.peel(free);
  return true;
}

bool reuse_order::take_over(lane_id asker, std::size_t least) {
  bool any = false;
  for (lane_id id = shelf::first_owner; id < lanes_end(); ++id) {
    if (id == asker || at(id).users != 0 || !collect_shelf(id, asker, least)) continue;
    any = true;
    scratch_.clear();
    blocks_.list(id, id, scratch_);
    std::erase_if(scratch_, [&](block_id free) {
      return !admits(blocks_[free], asker, patience::any_fence);
    });
    if (listed_bytes() < least) continue;
    for (const block_id free : scratch_) wait_for(blocks_[free], asker);
    const epoch behind_them = note_free(at(asker));
    for (const block_id free : scratch_) blocks_.move_to(free, asker, behind_them, true);
  }
  return any;
}

/// Polls the streams that a parked block waits for, and says which are not done.
reuse_order::open_waits reuse_order::settle(const block& parked, lane_id asker, bool fence) {
  open_waits left{.behind_asker = asker != no_lane && !host_writes_};
  for_each_wait(parked, [&](lane_id user, epoch until) {
    const bool own = user == asker && !host_writes_;
    if (advance(at(user), fence && !own ? until : 0) >= until) return;
    if (user != left.last.lane) ++left.streams;
    left.last = {.until = until, .lane = user};
    left.behind_asker =
        left.behind_asker && (own || at(asker).stream->waits_for(*at(user).stream, until));
  });
  return left;
}

bool reuse_order::collect_parked(lane_id asker, std::size_t worth_a_fence) {
  scratch_.clear();
  blocks_.list(shelf::parked, shelf::parked, scratch_);
  const std::size_t bytes = listed_bytes();

  epoch askers_epoch = 0;
  for (const block_id id : scratch_) {
    const open_waits left = settle(blocks_[id], asker, bytes >= worth_a_fence);
    if (left.streams != 0 && (host_writes_ || (left.streams > 1 && !left.behind_asker))) continue;
    drop_uses(blocks_[id].stamp);
    if (left.streams == 0) {
      blocks_.make_idle(id, asker);
    } else if (left.streams == 1) {
      blocks_.move_to(id, left.last.lane, left.last.until, true);
    } else {
      if (askers_epoch == 0) askers_epoch = note_free(at(asker));
      blocks_.move_to(id, asker, askers_epoch, true);
    }
  }
  return !scratch_.empty();
}

bool reuse_order::admits(const block& free, lane_id asker, patience limit) const {
  bool admitted = true;
  for_each_wait(free, [&](lane_id user, epoch until) {
    if (user == asker && !host_writes_) return;
    const lane& other = at(user);
    epoch reachable = other.stream->completed();
    if (limit == patience::early_fences && other.sealed_in == request_) {
      reachable = std::max(reachable, other.early);
    } else if (limit != patience::none) {
      reachable = other.stream->sealed();
    }
    admitted &= until <= reachable;
  });
  return admitted;
}

void reuse_order::wait_for(const block& free, lane_id asker) {
  for_each_wait(free, [&](lane_id user, epoch until) {
    if (at(asker).stream->wait_for(*at(user).stream, until)) ++stats_.stream_waits;
  });
}

void reuse_order::order_after(const run& claimed, lane_id asker) {
  for_each_block(blocks_, claimed, [&](block_id id) {
    wait_for(blocks_[id], asker);
    if (blocks_[id].shelf != shelf::parked) return;
    // What is left of the block now needs only this stream, which stands behind all the others.
    drop_uses(blocks_[id].stamp);
    blocks_.move_to(id, asker, note_free(at(asker)), false);
  });
}

void reuse_order::list_waits(const block& free, std::vector<event>& waits) const {
  for_each_wait(free, [&](lane_id user, epoch until) {
    waits.push_back(access::event_at(at(user).stream, until));
  });
}

std::vector<event> reuse_order::backlog(lane_id asker, std::size_t allowed) const {
  std::vector<block_id> parked;
  blocks_.list(shelf::parked, shelf::parked, parked);
  std::erase_if(parked, [&](block_id id) {
    return uses_[blocks_[id].stamp].home != asker ||
           !admits(blocks_[id], asker, patience::any_fence);
  });
  std::size_t bytes = 0;
  for (const block_id id : parked) bytes += blocks_[id].size;
  std::vector<event> waits;
  if (bytes <= allowed) return waits;
  // The stream keeps half of its work, and the next requests find the other half of the blocks.
  const auto middle = parked.begin() + (std::ssize(parked) - 1) / 2;
  std::nth_element(parked.begin(), middle, parked.end(), [&](block_id a, block_id b) {
    return uses_[blocks_[a].stamp].until < uses_[blocks_[b].stamp].until;
  });
  list_waits(blocks_[*middle], waits);
  return waits;
}

std::size_t reuse_order::pending_bytes(lane_id asker) const {
  std::vector<block_id> ids;
  blocks_.list(shelf::parked, lanes_end() - 1, ids);
  std::size_t bytes = 0;
  for (const block_id id : ids) {
    if (!admits(blocks_[id], asker, patience::none)) bytes += blocks_[id].size;
  }
  return bytes;
}

}  // namespace weir::detail
