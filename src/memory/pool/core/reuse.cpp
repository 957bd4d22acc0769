// A freed block merges with idle neighbours, and remembers how much of each end was idle, so that
// another stream can have those ends back without waiting. If a fence fails, the memory behind it
// is neither reused nor released until a later one has passed.

#include "memory/pool/core/reuse.hpp"

#include <algorithm>
#include <cassert>

#include "os/compiler.hpp"

namespace weir::detail {
namespace {

/// So many blocks may be looked at in vain for nothing.
constexpr std::size_t free_looks = 64;

}  // namespace

void reuse::add_user(std::span<const block_id> ids, stream_id user) {
  for (const block_id id : ids) notes_.make(id).users.reserve_more(2);  // a free may add the lane
  for (const block_id id : ids) {
    assert(blocks_[id].shelf == shelf::live);
    if (notes_.find(id)->users.add(streams_.mark_at(user, 0))) ++streams_[user].references;
    blocks_.mark_shared(id, true);
  }
}

void reuse::give_to_graph(block_id id, stream_id lane) {
  block_note& its = notes_.make(id);
  its.users.reserve_more(1);
  its.lane = streams_.mark_at(lane, 0);
}

WEIR_NOINLINE void reuse::open_shelf(stream_id id) {
  assert(!streams_[id].is_lane && is_in_order_);
  streams_[id].has_frees = true;
  streams_.note_pending(id);
}

void reuse::drop_note(block_id id) noexcept {
  notes_.erase(id);
  blocks_.mark_shared(id, false);
}

mark reuse::lane_of(block_id id) const {
  if (!blocks_[id].is_parked()) return {};
  return blocks_[id].is_shared() ? notes_.find(id)->lane : streams_.mark_at(blocks_[id].owner(), 0);
}

void reuse::park(block_id id, mark last) noexcept {
  streams_.enter(last);
  mark lane = last;
  if (block_note* const its = notes_.find(id)) {
    its->users.drop_if([&](const mark& each) { return each.stream == last.stream; });
    for (const mark& each : its->users) {
      streams_.enter(each);
      if (streams_.graph_of(lane) == nullptr) lane = each;
    }
    its->lane = lane;
    its->users.empty() ? drop_note(id) : blocks_.mark_shared(id, true);
  }
  if (streams_.graph_of(lane) != nullptr) return park_for_graph(id, last, lane);
  blocks_.park(id, last.stream, last.until);
  streams_[last.stream].parked_bytes += blocks_[id].size;
  last.stream == streams_.sleep() ? void() : void(move_on_if_done(id, no_stream));
}

// The lane's own mark is the owner or among the users, and stays.
void reuse::park_for_graph(block_id id, mark owner, mark lane) noexcept {
  stream_record& keeper = streams_[lane.stream];
  const auto is_needless = [&](const mark& each) {
    if (each.stream != keeper.outside.stream || each.serial != keeper.outside.serial)
      return streams_.has_passed(each);
    keeper.outside.until = std::max(keeper.outside.until, each.until);
    return true;
  };
  if (block_note* const its = notes_.find(id)) {
    const auto is_outside = [&](const mark& each) {
      return streams_.graph_of(each) != keeper.graph;
    };
    its->users.drop_if(is_needless);
    const auto next = std::ranges::max_element(its->users, {}, is_outside);
    if (is_needless(owner)) {
      owner = *next;
      its->users.drop_if([&](const mark& each) { return each.stream == owner.stream; });
    } else if (next != its->users.end() && is_outside(*next) && !is_outside(owner)) {
      std::swap(owner, *next);
    }
    if (its->users.empty()) drop_note(id);
  }
  keeper.graph_bytes += blocks_[id].size;
  streams_[owner.stream].parked_bytes += blocks_[id].size;
  blocks_.park(id, owner.stream, owner.until);
  if (!blocks_[id].is_shared()) blocks_.join_parked(id);
}

void reuse::unpark(block_id id) noexcept {
  assert(blocks_[id].is_parked());
  streams_[blocks_[id].owner()].parked_bytes -= blocks_[id].size;
  if (graph_of(id) != nullptr) streams_[lane_of(id).stream].graph_bytes -= blocks_[id].size;
}

/// Once its other users are done, or its owner has waited for them, a block is like any that the
/// owner has freed.
bool reuse::move_on_if_done(block_id id, stream_id asker) noexcept {
  mark own = streams_.mark_at(blocks_[id].owner(), blocks_[id].freed_in);
  if (const mark lane = lane_of(id); streams_.graph_of(lane) != nullptr) {
    if (!streams_.has_passed(own)) return false;
    unpark(id);
    return park_for_graph(id, own, lane), true;
  }
  const bool stays_in_order = is_in_order_ && !streams_[own.stream].is_lane;
  bool waits = false;
  for_each_wait(id, [&](const mark& each) {
    if (waits || each.stream == own.stream || streams_.has_passed(each)) return;
    const std::optional<epoch> since = streams_.behind_since(own.stream, each);
    waits = !stays_in_order || !since || !streams_.can_reach(streams_.mark_at(own.stream, *since));
    if (!waits) own.until = std::max(own.until, *since);
  });
  const bool is_finished = streams_.has_passed(own);
  if (waits || (!is_finished && !stays_in_order)) return false;
  unpark(id);
  drop_note(id);
  if (is_finished) return blocks_.make_idle(id, shelf_of(asker)), true;
  streams_.enter(own);
  open_shelf(own.stream);
  blocks_.move_to(id, own.stream, own.until);
  return true;
}

void reuse::collect(stream_id asker, const std::vector<stream_id>& in_view) {
  looked_in_vain_ = excess(looked_in_vain_, free_looks);
  const bool look_at_each = looked_in_vain_ == 0;
  for (std::size_t i = 0; i < streams_.pending_or(in_view).size(); ++i) {
    const stream_id id = streams_.pending_or(in_view)[i];
    const bool has_ended = streams_[id].is_lane && streams_.has_passed(streams_.last_free(id));
    if (streams_[id].parked_bytes == 0 || !(look_at_each || has_ended)) continue;
    for (const block_id parked : blocks_.list(shelf::parked_by(id))) {
      if (!move_on_if_done(parked, asker)) ++looked_in_vain_;
    }
  }
  for (const stream_id id : streams_.pending_or(in_view)) {
    if (id != asker && streams_[id].has_frees) collect_shelf(id, shelf_of(asker), look_at_each);
  }
  streams_.drop_the_finished();
}

void reuse::collect_shelf(stream_id id, shelf_id joined, bool look_at_each) {
  stream_record& other = streams_[id];
  const epoch completed = other.seen.completed;
  if (completed >= other.last_free) {
    blocks_.make_all_idle(id, joined);
    other.has_frees = false;
  } else if (look_at_each && completed > other.collected) {
    for (const block_id free : blocks_.list(id)) {
      blocks_[free].freed_in <= completed ? void(blocks_.make_idle(free, joined))
                                          : void(++looked_in_vain_);
    }
    other.collected = completed;
  }
}

void reuse::peel_all() {
  for (const stream_id id : streams_.pending()) {
    for (const block_id each : blocks_.list(id)) blocks_.peel(each);
  }
}

void reuse::assign_if_alone(block_id idle, stream_id asker) {
  if (streams_.several() || shelf_of(asker) == shelf::idle || !is_in_order_) return;
  open_shelf(asker);
  blocks_.move_to(idle, asker, 0);
}

bool reuse::has_its_turn(block_id id, stream_id asker, wait_policy policy) const {
  const bool by_order = asker != no_stream && is_in_order_;
  // A graph cannot wait for work outside it.
  const bool may_wait = policy == wait_policy::any && shelf_of(asker) == asker;
  bool admitted = true;
  for_each_wait(id, [&](const mark& each) {
    admitted = admitted && (streams_.has_passed(each) || (may_wait && streams_.can_reach(each)) ||
                            (by_order && streams_.behind_since(asker, each)));
  });
  return admitted;
}

bool reuse::has_stuck_stream() const {
  return std::ranges::any_of(streams_.pending(), [&](stream_id id) {
    return !streams_.can_reach(streams_.last_free(id));
  });
}

void reuse::list_waits(const run& free, after& waits) const {
  for_each_block(blocks_, free, [&](block_id id) {
    for_each_wait(id, [&](const mark& each) { streams_.add_unless_passed(each, waits); });
  });
}

/// Both parts wait for all that the block did.
void reuse::cut_if_parked(const run& free, std::size_t at) {
  const block_id id = blocks_.first_of(free.with({at, at}));
  if (!blocks_[id].is_parked() || blocks_[id].offset == at || blocks_[id].end() == at) return;
  blocks_.reserve(1);
  if (blocks_[id].is_shared()) {
    block_note& copy = notes_.make(blocks_.next_record());
    try {
      copy = *notes_.find(id);
    } catch (...) {
      notes_.erase(blocks_.next_record());
      throw;
    }
  }
  blocks_.mark_shared(blocks_.cut_parked(id, at), blocks_[id].is_shared());
}

block_id reuse::set_aside(const run& free, stream_id asker, after& waits) {
  bool has_parked = false;
  for_each_block(blocks_, free, [&](block_id id) {
    has_parked |= blocks_[id].is_parked();
    for_each_wait(id, [&](const mark& each) { streams_.add_unless_passed(each, waits); });
  });
  if (has_parked) {
    cut_if_parked(free, free.bytes.begin);
    cut_if_parked(free, free.bytes.end);
  }
  blocks_.reserve(2);
  if (has_parked) {
    for_each_block(blocks_, free, [&](block_id id) {
      if (blocks_[id].is_parked()) unpark(id), drop_note(id);
    });
  }
  return blocks_.set_aside(free, shelf_of(asker));
}

void reuse::put_back(block_id id, const after& waits) noexcept {
  const auto last =
      std::ranges::find_if_not(waits, [&](auto& each) { return streams_.has_passed(each); });
  if (last == waits.end()) return void(blocks_.make_idle(id));
  try {
    notes_.make(id).users = waits;
  } catch (const std::bad_alloc&) {
    notes_.erase(id);
    return blocks_.hand_out(id);  // to nobody, which is safe
  }
  park(id, *last);
}

std::size_t reuse::graph_bytes() const {
  std::size_t bytes = 0;
  for (const auto& [graph, lanes] : streams_.lanes()) {
    for (const stream_id id : lanes) bytes += streams_[id].graph_bytes;
  }
  return bytes;
}

}  // namespace weir::detail
