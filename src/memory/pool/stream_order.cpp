#include "memory/pool/stream_order.hpp"

#include <map>

#include "core/invariant.hpp"
#include "device/access.hpp"

namespace weir::detail {
namespace {

/// So many blocks may be looked at in vain for nothing.
constexpr std::size_t free_looks = 64;
constexpr std::size_t least_fences_between_drops = 4;

}  // namespace

stream_id stream_order::add_stream(stream_state& stream, may_unlock lock) {
  check_device("the stream", stream.device(), device_);
  forget_closed_streams(lock);
  if (const stream_id meanwhile = streams_.find(stream); meanwhile != no_stream) return meanwhile;
  const stream_id id = streams_.add(stream, blocks_);
  streams_[id].fences_each_free =
      streams_[id].graph == nullptr && (stream.eager() || rule_ == reuse_rule::once_finished);
  return id;
}

void stream_order::forget_closed_streams(may_unlock lock) {
  bool any = false;
  {
    wait_list closed = make_wait_list();
    streams_.for_each([&](stream_id id) {
      if (!streams_[id].stream->closed()) return;
      any = true;
      closed.add(id, streams_[id].last_free);
    });
    closed.poll(lock);
  }
  if (!any) return;
  collect_known(no_stream);
  std::vector<std::shared_ptr<stream_state>> gone;
  streams_.for_each([&](stream_id id) {
    const stream_record& each = streams_[id];
    if (!each.stream->closed() || each.references + each.parked_bytes != 0 || each.has_frees)
      return;
    // Others may have taken its blocks behind a wait, but its work still names their old views.
    if (each.has_unfinished_frees()) return;
    gone.emplace_back();
    gone.back() = streams_.remove(id);
  });
  lock.without([&] { gone.clear(); });
}

void stream_order::add_use(std::span<const block_id> ids, stream_id other) {
  assert(blocks_[ids.front()].shelf == shelf::live);
  bool known = false;
  uses_.for_each(ids.front(), [&](use_lists::use each) { known |= each.stream == other; });
  if (known) return;
  uses_.reserve(ids.size());
  for (const block_id id : ids) uses_.add(id, {other});
}

// The block is still live, so no other thread meets it before its fences are made.
epoch stream_order::end_uses(block_id id, stream_id on, epoch covering, may_unlock lock) noexcept {
  uses_.drop_if(id, [&](use_lists::use each) {
    if (each.stream == on) covering = open_epoch;
    return each.stream == on;
  });
  uses_.end_each(id, [&](stream_id user) { return end_use(user, open_epoch, lock); });
  return end_use(on, covering, lock);
}

epoch stream_order::end_use(stream_id user, epoch covering, may_unlock lock) noexcept {
  stream_state& stream = *streams_[user].stream;
  if (covering == open_epoch) covering = stream.open();
  if (!streams_[user].fences_each_free || device_.is_gone()) return covering;
  try {
    if (lock.without([&] { return stream.seal_through(covering); })) ++stats_.fences;
    if (stream.serves_one_pool() && covering >= streams_[user].drops_fences_at)
      drop_needless_fences(user, covering, lock);
  } catch (const std::exception&) {
    // The block stays pending until the stream's next fence.
  }
  return covering;
}

// A stream that is fenced at each free mostly takes those blocks again itself, and nobody ever asks
// for their fences. Polling would get rid of them too, but costs driver calls.
void stream_order::drop_needless_fences(stream_id user, epoch newest, may_unlock lock) {
  listed_.clear();
  blocks_.list_largest(user, SIZE_MAX, listed_);
  streams_.for_each(
      [&](stream_id id) { blocks_.list_largest(shelf::parked_by(id), SIZE_MAX, listed_); });
  std::vector<epoch> needed = std::move(spare_epochs_);  // another thread may come here meanwhile
  needed.clear();
  for (const block_id id : listed_) {
    for_each_wait(id, [&](stream_id each, epoch until) {
      if (each == user) needed.push_back(until);
    });
  }
  streams_[user].drops_fences_at = newest + listed_.size() + least_fences_between_drops;
  stream_state& stream = *streams_[user].stream;
  lock.without([&] {
    std::sort(needed.begin(), needed.end());
    stream.keep_only_fences(needed, newest);
  });
  spare_epochs_ = std::move(needed);
}

// Inside a capture that shares its memory, the block's last use is a part of that graph. Anywhere
// else it is work that the graph's end says nothing about.
stream_id stream_order::route_to_lane(std::span<const block_id> ids, stream_id home, stream_id on,
                                      may_unlock lock) noexcept {
  if (device_.is_gone()) return home;
  const graph_state* const graph = streams_[home].graph;
  std::shared_ptr<stream_state> user =
      (on == home ? streams_[home].real : streams_[on].stream.get())->weak_from_this().lock();
  stream_id lane = home;
  try {
    if (graph->rule() == graph_rule::between_graphs) {
      lock.without([&] {
        if (auto captured = user->lane()) user = std::move(captured);
      });
    }
  } catch (const std::exception&) {
    // The stream's own end will do.
  }
  try {
    const stream_id id = id_of(*user, lock);
    streams_[id].graph == graph ? void(lane = id) : add_use(ids, id);
  } catch (const std::exception&) {
    try {
      lock.without([&] { user->wait_on_host(user->seal()); });
    } catch (const std::exception&) {
      // It has failed, so it runs nothing more.
    }
  }
  if (user.use_count() == 1) lock.without([&] { user.reset(); });
  return lane;
}

void stream_order::free_unused(block_id id, stream_id home) noexcept {
  uses_.drop_if(id, [](use_lists::use /*each*/) { return true; });
  if (streams_[home].graph != nullptr) return park(id, home, home, streams_[home].stream->open());
  --streams_[home].references;
  blocks_.make_idle(id);
}

void stream_order::retain_until_done(block_id id, stream_id on, const std::shared_ptr<void>& object,
                                     may_unlock lock) {
  const auto retain = [&](stream_id user) {
    stream_state& stream = *streams_[user].stream;
    lock.without([&] { stream.retain_until_done(object); });
  };
  retain(on);
  uses_.for_each(id, [&](use_lists::use each) { retain(each.stream); });
}

void stream_order::park(block_id id, stream_id on, epoch covering) noexcept {
  blocks_.park(id, on, covering);
  streams_[on].parked_bytes += blocks_[id].size;
  for_each_wait(id, [&](stream_id user, epoch until) {
    streams_[user].last_free = std::max(streams_[user].last_free, until);
  });
  unpark_if_done(id, no_stream);
}

/// Once its other users are done, or its owner has waited for them, a block is like any that the
/// owner has freed.
bool stream_order::unpark_if_done(block_id id, stream_id asker) noexcept {
  const block parked = blocks_[id];
  stream_record& owner = streams_[parked.owner()];
  const bool by_order = rule_ == reuse_rule::in_stream_order;
  epoch covering = parked.freed_in;
  bool waits = false;
  uses_.for_each(id, [&](use_lists::use each) {
    const stream_state& user = *streams_[each.stream].stream;
    if (waits || user.completed() >= each.until) return;
    const std::optional<epoch> since = owner.stream->waits_for(user, each.until);
    waits = !by_order || !since || !owner.can_reach(*since);
    if (!waits) covering = std::max(covering, *since);
  });
  const bool finished = owner.stream->completed() >= covering;
  if (waits || (!finished && (!by_order || owner.graph != nullptr))) return false;
  uses_.drop_if(id, [](use_lists::use /*each*/) { return true; });
  owner.parked_bytes -= parked.size;
  if (finished) {
    blocks_.make_idle(id, asker);
  } else {
    owner.has_frees = true;
    owner.last_free = std::max(owner.last_free, covering);
    blocks_.move_to(id, parked.owner(), covering);
  }
  return true;
}

void stream_order::assign_if_alone(block_id idle, stream_id asker) {
  if (streams_.several() || asker == no_stream || rule_ != reuse_rule::in_stream_order ||
      streams_[asker].graph != nullptr)
    return;
  streams_[asker].has_frees = true;
  blocks_.move_to(idle, asker, 0);
}

void stream_order::collect(stream_id asker, may_unlock lock) {
  wait_list unfinished = make_wait_list();
  streams_.for_each([&](stream_id id) {
    if ((id != asker || rule_ == reuse_rule::once_finished) && !streams_[id].may_still_replay())
      unfinished.add(id, streams_[id].last_free);
  });
  unfinished.poll(lock);
  collect_known(asker);
}

void stream_order::collect_known(stream_id asker) {
  looked_in_vain_ = excess(looked_in_vain_, free_looks);
  const bool look_at_each = looked_in_vain_ == 0;
  streams_.for_each([&](stream_id id) {
    if (!look_at_each || streams_[id].parked_bytes == 0 || streams_[id].may_still_replay()) return;
    for (const block_id parked : blocks_.list(shelf::parked_by(id))) {
      if (!unpark_if_done(parked, asker)) ++looked_in_vain_;
    }
  });
  streams_.for_each([&](stream_id id) {
    if (id != asker && streams_[id].has_frees) collect_shelf(id, asker, look_at_each);
  });
}

void stream_order::collect_shelf(stream_id id, stream_id asker, bool look_at_each) {
  stream_record& other = streams_[id];
  const epoch completed = other.stream->completed();
  if (completed >= other.last_free) {
    blocks_.make_all_idle(id, asker);
    other.has_frees = false;
  } else if (look_at_each && completed > other.collected) {
    for (const block_id free : blocks_.list(id)) {
      if (blocks_[free].freed_in <= completed) {
        blocks_.make_idle(free, asker);
      } else {
        ++looked_in_vain_;
      }
    }
    other.collected = completed;
  }
}

void stream_order::peel_all() {
  streams_.for_each([&](stream_id id) {
    for (const block_id pending : blocks_.list(id)) blocks_.peel(pending);
  });
}

bool stream_order::admits(block_id id, stream_id asker, wait_policy policy) const {
  const bool by_order = asker != no_stream && rule_ == reuse_rule::in_stream_order;
  // A graph cannot wait for work outside it.
  const stream_record* const lane =
      asker != no_stream && streams_[asker].graph != nullptr ? &streams_[asker] : nullptr;
  if (lane != nullptr) policy = wait_policy::none;
  const stream_state* const also_own =
      lane != nullptr && lane->graph->rule() == graph_rule::by_stream && is_graphs(id, asker)
          ? lane->real
          : nullptr;
  bool admitted = !blocks_[id].is_in_transit() && blocks_[id].shelf != shelf::live;
  for_each_wait(id, [&](stream_id user, epoch until) {
    const stream_record& other = streams_[user];
    admitted = admitted && (other.stream->completed() >= until ||
                            (by_order && (user == asker || other.stream.get() == also_own)) ||
                            (policy == wait_policy::any && other.can_reach(until)) ||
                            (by_order && streams_[asker].stream->waits_for(*other.stream, until)));
  });
  return admitted;
}

bool stream_order::has_stuck_stream() const {
  bool stuck = false;
  streams_.for_each(
      [&](stream_id id) { stuck |= !streams_[id].can_reach(streams_[id].last_free); });
  return stuck;
}

void stream_order::list_waits(const run& free, wait_list& waits) const {
  for_each_block(blocks_, free, [&](block_id id) {
    for_each_wait(id, [&](stream_id user, epoch until) { waits.add(user, until); });
  });
}

/// Both parts wait for all that the block did.
void stream_order::cut_if_parked(const run& free, std::size_t at) {
  block_id id = free.first;
  while (blocks_[id].end() < at) id = blocks_[id].after;
  if (!blocks_[id].is_parked() || blocks_[id].offset == at || blocks_[id].end() == at) return;
  std::size_t count = 0;
  uses_.for_each(id, [&](use_lists::use /*each*/) { ++count; });
  blocks_.reserve(1);
  uses_.reserve(count);
  const block_id upper = blocks_.cut_parked(id, at);
  uses_.for_each(id, [&](use_lists::use each) { uses_.add(upper, each); });
}

block_id stream_order::set_aside(const run& free, stream_id asker, wait_list& waits) {
  list_waits(free, waits);
  cut_if_parked(free, free.bytes.begin);
  cut_if_parked(free, free.bytes.end);
  blocks_.reserve(2);
  for_each_block(blocks_, free, [&](block_id id) {
    if (!blocks_[id].is_parked()) return;
    streams_[blocks_[id].owner()].parked_bytes -= blocks_[id].size;
    uses_.drop_if(id, [](use_lists::use /*each*/) { return true; });
  });
  return blocks_.set_aside(free.first, free.bytes, asker);
}

void stream_order::put_back(block_id id, const wait_list& waits) noexcept {
  if (waits.empty()) {
    blocks_.make_idle(id);
    return;
  }
  const auto& all = waits.all();
  try {
    for (auto each = all.begin() + 1; each != all.end(); ++each)
      uses_.add(id, {each->id, each->until});
  } catch (const std::bad_alloc&) {
    return blocks_.hand_out(id);  // to nobody, which is safe
  }
  park(id, all.front().id, all.front().until);
}

std::vector<block_id> stream_order::list_graphs(stream_id asker) const {
  std::vector<block_id> ids;
  streams_.for_each([&](stream_id id) {
    if (streams_[id].graph == streams_[asker].graph)
      blocks_.list_largest(shelf::parked_by(id), SIZE_MAX, ids);
  });
  return ids;
}

std::size_t stream_order::graph_bytes() const {
  std::size_t bytes = 0;
  streams_.for_each([&](stream_id id) {
    bytes += streams_[id].may_still_replay() ? streams_[id].parked_bytes : 0;
  });
  return bytes;
}

std::size_t stream_order::pending_bytes(stream_id asker) const {
  std::size_t bytes = 0;
  const auto add_up = [&](shelf_id on) {
    for (const block_id id : blocks_.list(on)) {
      if (!admits(id, asker, wait_policy::none)) bytes += blocks_[id].size;
    }
  };
  streams_.for_each([&](stream_id id) {
    if (streams_[id].graph != nullptr) return;
    if (id != asker && streams_[id].has_unfinished_frees()) add_up(id);
    add_up(shelf::parked_by(id));
  });
  return bytes;
}

stream_set stream_order::unfinished_frees() const {
  stream_set all;
  streams_.for_each([&](stream_id id) {
    const stream_record& each = streams_[id];
    if (each.has_unfinished_frees()) all.add(*each.stream, each.last_free);
  });
  return all;
}

void stream_order::check() const {
  std::map<stream_id, std::size_t> named;
  std::map<stream_id, std::size_t> parked;
  std::size_t live = 0;
  blocks_.for_each([&](block_id id) {
    const block& each = blocks_[id];
    if (each.shelf == shelf::live) ++live;
    if (each.is_parked()) parked[each.owner()] += each.size;
    if (each.is_owned()) {
      require(rule_ == reuse_rule::in_stream_order, "no stream reuses what the host writes");
      require(streams_[each.shelf].has_frees, "a stream knows that its shelf has blocks");
    }
    uses_.for_each(id, [&](use_lists::use user) { ++named[user.stream]; });
    for_each_wait(id, [&](stream_id user, epoch until) {
      require(streams_[user].stream != nullptr, "a pending block's stream is known");
      require(until <= streams_[user].last_free, "a stream knows its last free");
    });
  });
  std::size_t counted = 0;
  streams_.for_each([&](stream_id id) {
    require(streams_[id].references >= named[id], "a stream counts the uses that name it");
    require(streams_[id].parked_bytes == parked[id], "a stream counts what it has parked");
    counted += streams_[id].references - named[id];
  });
  require(counted >= live, "the streams count the live blocks");
}

}  // namespace weir::detail
