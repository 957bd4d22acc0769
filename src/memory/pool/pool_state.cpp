#include "memory/pool/pool_state.hpp"

#include <bit>
#include <cstring>

#include "device/access.hpp"
#include "device/attention.hpp"
#include "memory/pool/graph_places.hpp"
#include "memory/pool/poisoner.hpp"
#include "memory/pool/shortage.hpp"
#include "os/compiler.hpp"

namespace weir {
namespace detail {
namespace {

/// The caller mostly moves the buffer next, 16 bytes at a time. That stalls the processor unless
/// the bytes were also written so.
void fill_in(allocation& made, const allocation& value) {
  const two_words first{reinterpret_cast<std::uintptr_t>(value.pool),
                        reinterpret_cast<std::uintptr_t>(value.base)};
  const two_words second{value.offset, value.size};
  static_assert(offsetof(allocation, block_and_stream) == 2 * sizeof(two_words));
  auto* const bytes = reinterpret_cast<std::byte*>(&made);
  std::memcpy(bytes, &first, sizeof(first));
  std::memcpy(bytes + sizeof(first), &second, sizeof(second));
  made.block_and_stream = value.block_and_stream;
}

}  // namespace

pool_state* pool_state::make(device_state& device, const pool_options& options) {
  if (options.kind != spill_memory) index_of(options.kind);
  const auto state = std::make_shared<pool_state>(device, options);
  if (options.initial_bytes != 0) state->take_initial_bytes(options.initial_bytes);
  state->account().lenders().enrol({state, &state->spare_});
  state->self_ = state;
  return state.get();
}

pool_state::pool_state(device_state& device, const pool_options& options)
    : parts_(device, options) {
  backing& source = *parts_.source;
  sizes_ = source.history();
  block_alignment_ = source.rules().block_alignment;
  checker_ = checker::make(*this, options);
  largest_usual_request_ = checker_ ? 0 : source.rules().largest_request;
  const std::lock_guard lock(lock_);
  if (source.traits().poisoned) parts_.observers.add(poisoner_ = std::make_shared<poisoner>());
  if (options.keep.bytes != 0) parts_.observers.add(source.residents());
}

pool_state::~pool_state() {
  if (device().is_gone()) return;
  checker_.reset();
  try {
    const stream_set users = parts_.order.unfinished_frees();
    give_back_after(users, parts_.source->give_up());
  } catch (const std::bad_alloc&) {
    std::ignore = parts_.source.release();  // nobody can tell when its last use ends
  }
}

void pool_state::take_initial_bytes(std::size_t bytes) {
  if (bytes <= parts_.source->rules().largest_request) {
    const std::lock_guard lock(lock_);
    const request want{round_up(bytes, block_alignment_), block_alignment_, no_stream,
                       growth_policy::initial};
    if (const block_id id = search(parts_, want, may_unlock(lock_)).find(placement::usual)) {
      parts_.blocks.make_idle(id);
      return parts_.gaps->stop();
    }
  }
  throw shortage(bytes, nullptr);
}

/// Calls `keep()` while the block is new and the lock still held.
template <class Keep>
bool pool_state::allocate_and(allocation& made, std::size_t bytes, stream_state& on,
                              std::size_t alignment, placement how, Keep keep) {
  if (is_unusual(bytes, on, alignment)) [[unlikely]]
    return allocate_with_care(made, bytes, on, alignment, how, checker_.get(), keep);
  const std::lock_guard lock(lock_);
  const stream_id asker = parts_.order.id_of(on, may_unlock(lock_));
  if (!take(made, bytes, 0, asker, how, how != placement::planned)) return false;
  keep();
  return true;
}

// NOLINTBEGIN(misc-no-recursion): a checker comes back once, for its inner block

template <class Keep>
WEIR_NOINLINE bool pool_state::allocate_with_care(allocation& made, std::size_t bytes,
                                                  stream_state& on, std::size_t alignment,
                                                  placement how, checker* checks, Keep keep) {
  check_alignment(alignment);
  check_device("the stream", on.device(), device());
  if (bytes == 0) return true;
  const auto lane = on.guarded() || device().capturing() ? on.admit_allocation() : nullptr;
  if (lane && how != placement::usual) on.refuse_in_capture("allocate a buffer that may move on");
  const growth_rules& rules = parts_.source->rules();
  if (bytes > rules.largest_request || alignment > max_bytes) return false;
  if (checks != nullptr && !lane && on.as_lane() == nullptr) {
    if (!checks->allocate(made, bytes, on, alignment, how)) return false;
    const std::lock_guard lock(lock_);
    keep();
    return true;
  }

  const bool has_no_address = rules.one_block_each && kind() == memory::device;
  const std::size_t wider_alignment =
      alignment > block_alignment_ && !has_no_address ? alignment : 0;
  const std::lock_guard lock(lock_);
  const stream_id asker = parts_.order.id_of(lane ? *lane : on, may_unlock(lock_));
  const bool any_hole_will_do = wider_alignment == 0 && how != placement::planned &&
                                parts_.order.streams()[asker].graph == nullptr;
  if (!take(made, bytes, wider_alignment, asker, how, any_hole_will_do)) return false;
  annotate(made);
  keep();
  return true;
}

bool pool_state::allocate_unchecked(allocation& made, std::size_t bytes, stream_state& on,
                                    std::size_t alignment, placement how) {
  return allocate_with_care(made, bytes, on, alignment, how, nullptr, [] {});
}

// NOLINTEND(misc-no-recursion)

bool pool_state::take(allocation& made, std::size_t bytes, std::size_t wider_alignment,
                      stream_id asker, placement how, bool any_hole_will_do) {
  const block_id id = any_hole_will_do && parts_.mode == wakefulness::awake
                          ? parts_.blocks.take(round_up(bytes, block_alignment_), asker)
                          : no_block;
  if (id == no_block) [[unlikely]]
    return search_for(made, bytes, wider_alignment, asker, how);
  hand_out(made, id, bytes, asker);
  return true;
}

void pool_state::annotate(allocation& made) {
  const graph_state* const graph = parts_.order.streams()[home_of(made)].graph;
  const label* const name = current_label();
  made.block_and_stream |=
      (graph != nullptr ? graphs_mark : 0) | (name != nullptr ? label_mark : 0);
  const bool is_watched = parts_.source->traits().watches_blocks && allocations_need_attention();
  const block_id first = made.block();
  for (const block_id id : parts_.blocks_of(made, first)) {
    const block& piece = parts_.blocks[id];
    if (name != nullptr) parts_.labels.add(id, *name);
    if (is_watched)
      parts_.blocks.segments()[piece.segment].memory->note_handed_out(piece.bytes(), graph);
  }
}

bool pool_state::allocate(allocation& made, std::size_t bytes, stream_state& on,
                          std::size_t alignment, placement how) {
  return allocate_and(made, bytes, on, alignment, how, [] {});
}

WEIR_FLATTEN std::uintptr_t pool_state::allocate_address(std::size_t bytes, stream_state& on,
                                                         std::size_t alignment) {
  allocation made;
  std::uintptr_t address = 0;
  const auto enter = [&] {
    address = made.base->address() + made.offset;
    by_address_.add(address, made);
  };
  try {
    if (allocate_and(made, bytes, on, alignment, placement::usual, enter)) return address;
  } catch (const std::bad_alloc&) {
    if (made.pool != nullptr) free_allocation(made);
    throw;
  }
  throw shortage(bytes, &on);
}

WEIR_FLATTEN bool pool_state::free_address(std::uintptr_t address,
                                           stream_state& last_user) noexcept {
  lock_.lock();
  const allocation held = by_address_.take(address);
  held.pool != nullptr ? free_and_unlock(held, &last_user, open_epoch) : lock_.unlock();
  return held.pool != nullptr;
}

std::uintptr_t pool_state::retake_address(const allocation& old, std::span<const run> places) {
  const std::lock_guard lock(lock_);
  parts_.await_being_awake(may_unlock(lock_));
  const stream_id lane = home_of(old);
  const std::vector<block_id> pieces = retake_places(parts_, lane, places);
  allocation made = old;
  made.block_and_stream = fields_of(pieces.front(), lane, view_of(old));
  if (view_of(old) != no_view) {
    const extent bytes{old.offset, old.offset + round_up(old.size, block_alignment_)};
    parts_.source->views().occupy(view_of(old), pieces, bytes);
  }
  annotate(made);
  count_as_live(made);
  by_address_.add(made.base->address() + made.offset, made);
  return made.base->address() + made.offset;
}

allocation pool_state::at_address(std::uintptr_t address) {
  const std::lock_guard lock(lock_);
  const allocation* const found = by_address_.find(address);
  return found != nullptr ? *found : allocation{};
}

stream_state* pool_state::home_of_address(std::uintptr_t address) {
  const std::lock_guard lock(lock_);
  const allocation* const found = by_address_.find(address);
  return found != nullptr ? parts_.order.streams()[home_of(*found)].stream.get() : nullptr;
}

std::vector<std::uintptr_t> pool_state::addresses() {
  const std::lock_guard lock(lock_);
  return by_address_.addresses();
}

void pool_state::hand_out(allocation& made, block_id id, std::size_t bytes, stream_id asker) {
  const block& taken = parts_.blocks[id];
  fill_in(made, {this, parts_.blocks.segments()[taken.segment].memory, taken.offset, bytes,
                 fields_of(id, asker)});
  parts_.order.note_allocated(asker);
  if (sizes_ != nullptr) [[unlikely]]
    sizes_->note(round_up(bytes, block_alignment_));
  count_as_live(made);
}

void pool_state::count_as_live(const allocation& made) {
  parts_.stats.live_bytes += made.size;
  if (parts_.stats.live_bytes > parts_.stats.peak_live_bytes) [[unlikely]]
    parts_.stats.peak_live_bytes = parts_.stats.live_bytes;
  if (parts_.observers.any()) [[unlikely]]
    tell_allocated(made);
}

bool pool_state::is_unusual(std::size_t bytes, const stream_state& on,
                            std::size_t alignment) const {
  // Subtracting 1 makes 0 the largest value.
  return bytes - 1 >= largest_usual_request_ || alignment - 1 >= block_alignment_ ||
         (alignment & (alignment - 1)) != 0 || on.guarded() || allocations_need_attention();
}

WEIR_NOINLINE bool pool_state::search_for(allocation& made, std::size_t bytes,
                                          std::size_t alignment, stream_id asker, placement how) {
  parts_.await_being_awake(may_unlock(lock_));
  const transit::slow_call searching(parts_.under_way);
  const request want{round_up(bytes, block_alignment_), std::max(alignment, block_alignment_),
                     asker};
  // A pool that spills is often full, and then need not look.
  if (how == placement::movable &&
      parts_.stats.live_bytes + want.size > limit_bytes() + parts_.source->sleeping().bytes())
    return false;
  search looking(parts_, want, may_unlock(lock_));
  const block_id id = looking.find(how);
  if (id == no_block) return false;
  if (looking.view() == no_view) {
    hand_out(made, id, bytes, asker);
    return true;
  }
  const stitched_view& view = parts_.source->views()[looking.view()];
  made = {this, view.memory.get(), view.block.begin, bytes, fields_of(id, asker, looking.view())};
  for (std::size_t i = 0; i < view.pieces.size(); ++i) parts_.order.note_allocated(asker);
  ++parts_.stats.stitched_blocks;
  count_as_live(made);
  return true;
}

void pool_state::free(const allocation& held, stream_state* last_user, epoch covering) noexcept {
  lock_.lock();
  free_and_unlock(held, last_user, covering);
}

void pool_state::free_and_unlock(const allocation& held, stream_state* last_user,
                                 epoch covering) noexcept {
  const block_id id = held.block();
  assert(parts_.blocks[id].shelf == shelf::live);
  const stream_id home = home_of(held);
  stream_order& order = parts_.order;
  const bool is_at_home = last_user == nullptr || last_user == order.streams()[home].stream.get();
  const stream_id on = is_at_home ? home : id_or_wait(*last_user, home);
  if (order.must_end_uses(parts_.blocks[id], on) || !is_plain(held) || parts_.observers.any())
      [[unlikely]] {
    if (is_outer(held)) return free_outer_and_unlock(held, last_user, covering);
    free_slowly(held, on, covering);
  } else {
    order.shelve(id, home, on);
  }
  parts_.stats.live_bytes -= held.size;
  if (parts_.observers.any() || abandoned_) [[unlikely]]
    return follow_up_and_unlock();
  lock_.unlock();
}

WEIR_NOINLINE void pool_state::free_outer_and_unlock(const allocation& held,
                                                     stream_state* last_user,
                                                     epoch covering) noexcept {
  const std::shared_ptr<pool_state> alive = self_;
  lock_.unlock();
  checker_->free(held, last_user, covering);
}

/// The block that was just freed no longer keeps the pool, which may end here.
WEIR_NOINLINE void pool_state::follow_up_and_unlock() noexcept {
  const auto alive = abandoned_ && parts_.stats.live_bytes == 0 ? std::move(self_) : self_;
  parts_.observers.follow_up({pool_event::freed}, may_unlock(lock_));
  lock_.unlock();
}

/// The id of `other`. If it can have none, the host waits for it and `home` will do.
WEIR_NOINLINE stream_id pool_state::id_or_wait(stream_state& other, stream_id home) noexcept {
  if (device().is_gone()) return home;
  try {
    return parts_.order.id_of(other, may_unlock(lock_));
  } catch (const std::exception&) {
    try {
      may_unlock(lock_).without([&] { other.wait_on_host(other.seal()); });
    } catch (const std::exception&) {
      // The stream has failed, so it runs nothing more.
    }
    return home;
  }
}

/// It first does all that needs the lock released, while the block is still live.
WEIR_NOINLINE void pool_state::free_slowly(const allocation& held, stream_id on,
                                           epoch covering) noexcept {
  const may_unlock lock(lock_);
  stream_order& order = parts_.order;
  const block_id first = held.block();
  const std::span<const block_id> all = parts_.blocks_of(held, first);
  for (const block_id id : has_label(held) ? all : std::span<const block_id>())
    parts_.labels.take(id);
  if (parts_.sleeps(held)) return parts_.free_asleep(held);
  const transit::slow_call freeing(parts_.under_way);
  if (is_a_graphs(held)) {
    on = order.route_to_lane(all, home_of(held), on, lock);
    covering = open_epoch;
  }
  order.hold_record(on);  // or another thread might forget a closed stream meanwhile
  const bool parks = is_a_graphs(held) || order.must_end_uses(parts_.blocks[first], on);
  for (const block_id id : all) covering = order.end_uses(id, on, covering, lock);
  try {
    std::shared_ptr<void> token;
    parts_.observers.each_unlocked(lock, [&](pool_observer& each) {
      if (auto given = each.before_free(held)) token = std::move(given);
    });
    if (token) {
      order.retain_until_done(first, on, token, lock);
      lock.without([&] { token.reset(); });
    }
  } catch (const std::exception&) {
    // An observer is only an aid.
  }
  if (parts_.observers.any()) parts_.observers.note(parts_.event_of(pool_event::freed, held, on));

  for (const block_id id : all)
    parks ? order.park(id, home_of(held), on, covering) : order.shelve(id, home_of(held), on);
  order.release_record(on);
  if (view_of(held) != no_view) parts_.source->views().vacate(view_of(held));
}

WEIR_NOINLINE void pool_state::tell_allocated(const allocation& made) noexcept {
  const pool_event event = parts_.event_of(pool_event::allocated, made, home_of(made));
  parts_.observers.note(event);
  parts_.observers.follow_up(event, may_unlock(lock_));
}

bool pool_state::follows_captures(const allocation& held) {
  const std::lock_guard lock(lock_);
  return parts_.order.streams()[home_of(held)].graph->rule() == graph_rule::between_graphs;
}

void pool_state::used_on(const allocation& held, stream_state& other) {
  if (is_outer(held)) return checker_->used_on(held, other);
  // Inside a capture, a graph's block can be used again once the streams have joined.
  const auto lane = is_a_graphs(held) && follows_captures(held) ? other.lane() : nullptr;
  const std::lock_guard lock(lock_);
  const bool is_inside = lane && lane->graph().get() == parts_.order.streams()[home_of(held)].graph;
  const stream_id user = parts_.order.id_of(is_inside ? *lane : other, may_unlock(lock_));
  const block_id first = held.block();
  parts_.order.add_use(parts_.blocks_of(held, first), user);
}

WEIR_NOINLINE out_of_memory pool_state::shortage(std::size_t bytes, stream_state* on,
                                                 const std::string& why) {
  const std::lock_guard lock(lock_);
  const stream_id asker = on != nullptr ? parts_.order.id_of(*on, may_unlock(lock_)) : no_stream;
  out_of_memory failure = describe_shortage(parts_, bytes, asker, why);
  if (on != nullptr) recording_.note_failure(failure, *on, true, may_unlock(lock_));
  return failure;
}

void pool_state::note_refusal(std::size_t bytes, stream_state& on) {
  const std::lock_guard lock(lock_);
  if (!recording_.is_on()) return;
  const stream_id asker = parts_.order.id_of(on, may_unlock(lock_));
  recording_.note_failure(describe_shortage(parts_, bytes, asker, ""), on, false,
                          may_unlock(lock_));
}

pool_stats pool_state::stats() {
  const std::lock_guard lock(lock_);
  pool_stats now = parts_.stats;
  if (checker_) checker_->correct(now);
  now.graph_bytes = parts_.order.graph_bytes();
  now.sleeping_bytes = parts_.source->sleeping().bytes();
  now.shared_bytes = parts_.source->shared_bytes();
  return now;
}

void pool_state::trim() {
  if (device().capturing() || device().is_gone()) return;
  if (checker_) checker_->drain();
  spare_.return_idle();
}

void pool_state::abandon() noexcept {
  if (checker_) checker_->finish();
  try {
    if (stats().live_bytes != 0) trim();
  } catch (const std::exception&) {
    // The memory goes back with the last buffer.
  }
  std::shared_ptr<pool_state> last;  // destroyed after the lock is released
  const std::lock_guard lock(lock_);
  abandoned_ = true;
  if (parts_.stats.live_bytes == 0) last = std::move(self_);
}

gap_map pool_state::survey() {
  if (device().capturing()) refuse_planning_in_capture(device());
  if (checker_) checker_->drain();
  return spare_.survey();
}

allocation pool_state::inner_of(const allocation& given) {
  return is_outer(given) ? checker_->inner_of(given) : given;
}

std::vector<run> pool_state::place_of(const allocation& given) {
  const allocation held = inner_of(given);
  const std::lock_guard lock(lock_);
  return parts_.place_of(held);
}

label pool_state::label_of(const allocation& held) {
  const std::lock_guard lock(lock_);
  const label* const its = parts_.labels.find(held.block());
  return its != nullptr ? *its : nullptr;
}

bool pool_state::has_a_sleeping_place(const allocation& held) const {
  const place_set& sleeping = parts_.source->sleeping();
  return sleeping.bytes() != 0 && std::ranges::any_of(parts_.place_of(held), [&](const run& each) {
           return sleeping.overlaps(each);
         });
}

bool pool_state::sleeps(const allocation& given) {
  const allocation held = inner_of(given);
  const std::lock_guard lock(lock_);
  return has_a_sleeping_place(held);
}

bool pool_state::while_awake(const allocation& given, const std::function<bool()>& touch) {
  const allocation held = inner_of(given);
  const std::lock_guard lock(lock_);
  parts_.await_being_awake(may_unlock(lock_));
  const transit::slow_call touching(parts_.under_way);
  return !has_a_sleeping_place(held) && may_unlock(lock_).without(touch);
}

std::shared_ptr<const void> pool_state::keep_awake(const allocation& given) {
  const allocation held = inner_of(given);
  const std::lock_guard lock(lock_);
  if (parts_.mode == wakefulness::asleep || has_a_sleeping_place(held)) return nullptr;
  auto& all = parts_.kept_awake;
  if (all.size() == all.capacity()) {
    std::erase_if(all, [](const auto& each) { return each.expired(); });
    all.reserve(2 * all.size() + 16);  // so that sweeps stay rare
  }
  auto places = std::make_shared<const std::vector<run>>(parts_.place_of(held));
  all.push_back(places);
  return places;
}

void pool_state::check() {
  const std::lock_guard lock(lock_);
  parts_.check();
}

bool pool_state::is_locked() {
  return !std::unique_lock(lock_, std::try_to_lock).owns_lock();
}

// The public calls that every program makes are here, so that the two above are inlined in them.

WEIR_FLATTEN void free_allocation(const allocation& held) noexcept {
  held.pool->free(held);
}

}  // namespace detail

using detail::access;

WEIR_FLATTEN buffer pool::allocate(std::size_t bytes, const stream& on, std::size_t alignment) {
  detail::pool_state& state = *state_;
  detail::stream_state& asker = access::state(on);
  buffer taken;
  if (!state.allocate(taken.held_, bytes, asker, alignment)) [[unlikely]]
    throw state.shortage(bytes, &asker);
  return taken;
}

WEIR_FLATTEN std::optional<buffer> pool::try_allocate(std::size_t bytes, const stream& on,
                                                      std::size_t alignment) {
  buffer taken;
  if (state_->allocate(taken.held_, bytes, access::state(on), alignment)) return taken;
  state_->note_refusal(bytes, access::state(on));
  return std::nullopt;
}

WEIR_FLATTEN void buffer::reset(const stream& last_user) noexcept {
  if (held_.pool != nullptr) held_.pool->free(held_, &access::state(last_user));
  held_ = {};
}

void buffer::used_on(const stream& other) {
  if (held_.pool != nullptr) held_.pool->used_on(held_, access::state(other));
}

}  // namespace weir
