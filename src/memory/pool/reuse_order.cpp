// The records: which streams the pool knows, and which of them each block waits for.

#include "memory/pool/reuse_order.hpp"

#include <algorithm>

#include "core/invariant.hpp"
#include "device/access.hpp"
#include "os/process_exit.hpp"

namespace weir::detail {

reuse_order::reuse_order(offset_allocator& blocks, pool_stats& stats, const device_state& device,
                         bool host_writes)
    : blocks_(blocks), stats_(stats), device_(device), host_writes_(host_writes), uses_(1) {}

lane_id reuse_order::add_lane(stream_state& stream) {
  check_device("the stream", stream.device(), device_);
  forget_closed_streams();
  if (stream.slot() >= by_slot_.size()) by_slot_.resize(stream.slot() + 1);

  lane_id id = shelf::first_owner;
  while (id < lanes_end() && at(id).stream) ++id;
  if (id == lanes_end()) {
    lanes_.resize(id - shelf::first_owner + 1);
    blocks_.add_shelf();
  }
  at(id) = {.stream = stream.shared_from_this()};
  by_slot_[stream.slot()] = {&stream, id};
  return id;
}

void reuse_order::forget_closed_streams() {
  begin_request();
  const auto is_closed = [](const lane& each) { return each.stream && each.stream->closed(); };
  if (std::none_of(lanes_.begin(), lanes_.end(), is_closed)) return;
  collect_parked(no_lane, SIZE_MAX);
  for (lane_id id = shelf::first_owner; id < lanes_end(); ++id) {
    lane& each = at(id);
    if (!is_closed(each) || each.users != 0) continue;
    retire(id, no_lane, advance(each, each.last_free));
    if (each.last_free != 0) continue;
    by_slot_[each.stream->slot()] = {};
    each = {};
  }
}

void reuse_order::reserve_use() {
  if (uses_.capacity() - uses_.size() < 2) uses_.reserve(2 * uses_.size() + 2);
}

void reuse_order::add_use(block_id id, lane_id home, lane_id other) {
  reserve_use();
  if (blocks_[id].stamp == 0) blocks_.set_stamp(id, make_use({.lane = home, .home = home}));
  if (other == no_lane) return;
  const std::uint64_t first = blocks_[id].stamp;
  for (std::uint32_t i = uses_[first].next; i != 0; i = uses_[i].next) {
    if (uses_[i].lane == other) return;
  }
  const std::uint32_t added = make_use({.lane = other, .next = uses_[first].next});
  uses_[first].next = added;
}

std::uint32_t reuse_order::make_use(use made) {
  ++at(made.lane).users;
  ++open_uses_;
  if (unused_uses_ == 0) {
    uses_.push_back(made);
    return static_cast<std::uint32_t>(uses_.size() - 1);
  }
  const std::uint32_t index = unused_uses_;
  unused_uses_ = uses_[index].next;
  uses_[index] = made;
  return index;
}

void reuse_order::drop_uses(std::uint64_t first) noexcept {
  for (auto index = static_cast<std::uint32_t>(first); index != 0;) {
    --at(uses_[index].lane).users;
    --open_uses_;
    const std::uint32_t next = std::exchange(uses_[index].next, unused_uses_);
    unused_uses_ = std::exchange(index, next);
  }
}

void reuse_order::free_shared(block_id id, lane_id on, epoch covering) noexcept {
  const std::uint64_t first = blocks_[id].stamp;
  --at(std::exchange(uses_[first].lane, on)).users;
  ++at(on).users;
  const epoch own = uses_[first].until = note_free(at(on), covering);
  bool others = false;
  for (std::uint32_t i = uses_[first].next; i != 0; i = uses_[i].next) {
    const lane_id user = uses_[i].lane;
    uses_[i].until = user == on ? own : note_free(at(user));
    others |= user != on;
  }
  if (host_writes_) {
    for (std::uint64_t i = first; i != 0; i = uses_[i].next) {
      fence_eagerly(at(uses_[i].lane), uses_[i].until);
    }
  }
  if (others || host_writes_) return blocks_.park(id);
  drop_uses(first);
  blocks_.give(id, on, own);
}

void reuse_order::fence_eagerly(lane& freeing, epoch covering) noexcept {
  if (process_is_exiting()) return;
  try {
    if (freeing.stream->seal_through(covering)) ++stats_.fences;
  } catch (const std::exception&) {
    // The block stays pending until the stream's next fence.
  }
}

void reuse_order::keep_behind(block_id id, lane_id on, const std::shared_ptr<void>& object) {
  at(on).stream->keep(object);
  if (blocks_[id].shelf != shelf::parked) return;
  for_each_wait(blocks_[id], [&](lane_id user, epoch) { at(user).stream->keep(object); });
}

void reuse_order::keep_behind_all(const std::shared_ptr<void>& object) {
  catch_up();
  for (const lane& each : lanes_) {
    if (!each.stream || each.stream->completed() >= each.last_free) continue;
    if (each.stream->takes_late_fences()) each.stream->seal_through(each.last_free);
    if (each.stream->sealed() < each.last_free) throw error("a free was left without a fence");
    if (!each.stream->keep(object)) each.stream->wait_on_host(each.last_free);
  }
}

void reuse_order::check(const std::vector<block_id>& all) const {
  std::vector<std::size_t> named(lanes_end());
  std::size_t live = 0;
  for (const block_id id : all) {
    const block& each = blocks_[id];
    require(!host_writes_ || !each.is_owned(), "no stream reuses what the host writes");
    if (each.shelf == shelf::live) ++live;
    if (each.shelf == shelf::live || each.shelf == shelf::parked) {
      for (std::uint64_t i = each.stamp; i != 0; i = uses_[i].next) ++named[uses_[i].lane];
    }
    for_each_wait(each, [&](lane_id user, epoch until) {
      const lane& waited = at(user);
      require(waited.stream != nullptr, "a pending block's stream is known");
      require(
          until <= waited.last_free || (!each.is_owned() && until <= waited.stream->completed()),
          "a lane knows its last free");
    });
  }
  std::size_t counted = 0;
  for (lane_id id = shelf::first_owner; id < lanes_end(); ++id) {
    require(at(id).users >= named[id], "a lane counts the uses that name it");
    counted += at(id).users - named[id];
  }
  require(counted == live, "the lanes count the live blocks");
}

}  // namespace weir::detail
