// The calls of a pool and its buffers, and their fast paths.

#include "memory/pool/pool_state.hpp"

#include "core/invariant.hpp"
#include "device/access.hpp"
#include "os/process_exit.hpp"

namespace weir {
namespace detail {

pool_state* pool_state::make(device_state& device, const pool_options& options) {
  if (options.kind != spill_memory) index_of(options.kind);
  const auto state = std::make_shared<pool_state>(device, options);
  if (!state->take_initial(options.initial_bytes)) {
    throw state->shortage(options.initial_bytes, nullptr);
  }
  state->backing_.traits().account->enrol(state);
  state->self_ = state;
  return state.get();
}

pool_state::pool_state(device_state& device, const pool_options& options)
    : order_(blocks_, stats_, device,
             options.kind != memory::device && options.kind != spill_memory),
      backing_(blocks_, stats_, device, options),
      block_alignment_(backing_.rules().block_alignment),
      poisoned_(backing_.traits().poisoned),
      watched_(poisoned_),
      device_(device) {
  open_fast_path();
  residents().watch(&usual_bytes_);
}

void pool_state::open_fast_path() {
  if (usual_bytes_ != 0 || order_.host_writes() || watched_) return;
  usual_bytes_ = backing_.rules().largest_request;
}

pool_state::~pool_state() {
  residents().watch(nullptr);
  if (process_is_exiting()) return;
  try {
    order_.keep_behind_all(backing_.ownership());
  } catch (const std::exception&) {
    // A stream may use it for ever, as far as anyone can tell.
    keep_until_exit(backing_.ownership());
  }
}

inline void pool_state::grant(allocation& granted, block_id id, std::size_t bytes, lane_id lane) {
  order_.note_taken(lane);
  live_bytes_ += bytes;
  recent_peak_bytes_ = std::max(recent_peak_bytes_, live_bytes_);
  granted = {this, backing_.base(blocks_[id].segment), blocks_[id].offset, bytes,
             id | std::uint64_t{lane} << 32};
}

[[gnu::always_inline]] inline bool pool_state::allocate(allocation& granted, std::size_t bytes,
                                                        stream_state& on, std::size_t alignment) {
  // Subtracting 1 sends 0 to the other path too.
  if (bytes - 1 >= usual_bytes_.load(std::memory_order_relaxed) ||
      alignment - 1 >= block_alignment_ || (alignment & (alignment - 1)) != 0 || on.guarded())
      [[unlikely]] {
    return allocate_unusual(granted, bytes, on, alignment);
  }
  lock_.lock();
  if (const lane_id lane = order_.known_lane(on); lane != no_lane) [[likely]] {
    const auto refuses = [&](block_id hole) { return order_.must_catch_up_for(hole); };
    const block_id id = blocks_.take_quickly(round_up(bytes, block_alignment_), lane, refuses);
    if (id != no_block) [[likely]] {
      grant(granted, id, bytes, lane);
      lock_.unlock();
      return true;
    }
  }
  return allocate_locked(granted, bytes, on);
}

[[gnu::noinline]] bool pool_state::allocate_locked(allocation& granted, std::size_t bytes,
                                                   stream_state& on) {
  guard lock(lock_, std::adopt_lock);
  const std::size_t size = round_up(bytes, block_alignment_);
  const lane_id lane = order_.lane_of(on);
  order_.catch_up();
  block_id id = blocks_.take(size, lane);
  if (id == no_block) [[unlikely]] {
    id = find({size, block_alignment_, lane}, lock);
    if (id == no_block) return false;
  }
  grant(granted, id, bytes, lane);
  return true;
}

[[gnu::noinline]] bool pool_state::allocate_unusual(allocation& granted, std::size_t bytes,
                                                    stream_state& on, std::size_t alignment,
                                                    placing how) {
  check_alignment(alignment);
  check_device("the stream", on.device(), device_);
  if (bytes == 0) return true;
  if (on.guarded()) on.admit_allocation();
  if (bytes > backing_.rules().largest_request || alignment > max_bytes) return false;

  guard lock(lock_);
  open_fast_path();  // first, so that it cannot undo a later trap
  residents().note_use();
  const request want{round_up(bytes, block_alignment_), std::max(alignment, block_alignment_),
                     order_.lane_of(on),
                     how == placing::usual ? sizing::generous : sizing::movable};
  const block_id id = place_block(want, how, lock);
  if (id == no_block) return false;
  grant(granted, id, bytes, want.lane);
  if (order_.host_writes()) order_.add_use(id, want.lane, no_lane);
  if (poisoned_) granted.base->unpoison(granted.offset, bytes);
  if (backing_.recording) record(recorder::action::allocate, granted, want.lane);
  return true;
}

block_id pool_state::place_block(const request& want, placing how, guard& lock) {
  order_.reserve_use();
  if (how != placing::planned) {
    if (const block_id id = take_ready(want)) return id;
    // A pool that spills is often full, and then need not look.
    if (how == placing::movable && live_bytes_ + want.size > limit_bytes()) return no_block;
    if (const block_id id = find(want, lock); id != no_block || how == placing::usual) return id;
  }
  return find_planned(want, lock);
}

[[gnu::always_inline]] inline void pool_state::finish_free(const allocation& held, lane_id on,
                                                           epoch covering, guard& lock) noexcept {
  if (watched_) [[unlikely]] {
    free_watched(held, on, covering);
  } else {
    const bool plain =
        on == held.lane() && covering == open_epoch && held.size <= largest_late_free;
    if (!plain || !order_.free_later(held.block(), on)) {
      order_.free(held.block(), held.lane(), on, covering);
    }
  }
  live_bytes_ -= held.size;
  if (abandoned_ && live_bytes_ == 0) [[unlikely]] {
    const auto last = std::move(self_);
    lock.unlock();
  }
}

[[gnu::always_inline]] inline void pool_state::free_at_home(const allocation& held) noexcept {
  lock_.lock();
  if (watched_ || abandoned_ || !order_.free_quickly(held.block(), held.lane())) [[unlikely]] {
    return free_locked(held);
  }
  live_bytes_ -= held.size;
  lock_.unlock();
}

[[gnu::noinline, gnu::flatten]] void pool_state::free_locked(const allocation& held) noexcept {
  guard lock(lock_, std::adopt_lock);
  finish_free(held, held.lane(), open_epoch, lock);
}

void pool_state::free_on(const allocation& held, stream_state& other) noexcept {
  guard lock(lock_);
  finish_free(held, lane_or_wait(other, held.lane(), lock), open_epoch, lock);
}

void pool_state::free_behind(const allocation& held, epoch covering) noexcept {
  guard lock(lock_);
  finish_free(held, held.lane(), covering, lock);
}

/// The lane of `other`. If it can have none, the host waits for it and `home` will do.
lane_id pool_state::lane_or_wait(stream_state& other, lane_id home, guard& lock) noexcept {
  if (process_is_exiting()) return home;
  try {
    return order_.lane_of(other);
  } catch (const std::exception&) {
    lock.unlock();
    try {
      other.wait_on_host(other.seal());
    } catch (const std::exception&) {
      // The stream has failed, so it runs nothing more.
    }
    lock.lock();
    return home;
  }
}

[[gnu::noinline]] void pool_state::free_watched(const allocation& held, lane_id on,
                                                epoch covering) noexcept {
  if (backing_.recording) record(recorder::action::free, held, on);
  order_.free(held.block(), held.lane(), on, covering);
  if (!poisoned_) return;
  try {
    order_.keep_behind(held.block(), on, held.base->poison_later(held.offset, held.size));
  } catch (const std::exception&) {
    // Poison is only an aid.
  }
}

void pool_state::used_on(const allocation& held, stream_state& other) {
  const guard lock(lock_);
  order_.add_use(held.block(), held.lane(), order_.lane_of(other));
}

bool pool_state::take_initial(std::size_t bytes) {
  if (bytes == 0) return true;
  if (bytes > backing_.rules().largest_request) return false;
  const block_id id =
      grow({round_up(bytes, block_alignment_), block_alignment_, no_lane, sizing::initial},
           patience::none);
  if (id != no_block) blocks_.make_idle(id);
  return id != no_block;
}

pool_stats pool_state::stats() {
  const guard lock(lock_);
  pool_stats now = stats_;
  now.live_bytes = live_bytes_;
  now.peak_live_bytes = peak_live_bytes();
  return now;
}

void pool_state::trim() {
  if (device_.capturing()) return;
  guard lock(lock_);
  order_.forget_closed_streams();
  order_.collect(no_lane, 0);
  backing_.give_back(SIZE_MAX, std::nullopt);
  backing_.release_retired(lock);
}

void pool_state::abandon() noexcept {
  try {
    if (!process_is_exiting() && stats().live_bytes != 0) trim();
  } catch (const std::exception&) {
    // The memory goes back with the last buffer.
  }
  std::shared_ptr<pool_state> last;  // destroyed after the lock is released
  const guard lock(lock_);
  abandoned_ = true;
  if (live_bytes_ == 0) last = std::move(self_);
}

void pool_state::check() {
  const guard lock(lock_);
  order_.catch_up();
  const std::vector<block_id> all = blocks_.check();
  order_.check(all);
  std::size_t held = 0;
  std::size_t live = 0;
  for (const block_id id : all) {
    const block& each = blocks_[id];
    require((each.offset | each.size) % block_alignment_ == 0, "blocks suit the device");
    if (!each.lacks_memory()) held += each.size;
    if (each.shelf == shelf::live) live += each.size;
  }
  require(held == stats_.held_bytes, "the held bytes are those under blocks");
  require(held <= backing_.budget().value_or(SIZE_MAX), "the budget holds");
  require(live >= live_bytes_ && (live == 0) == (live_bytes_ == 0), "live blocks hold the bytes");
}

[[gnu::flatten]] void free_allocation(const allocation& held) noexcept {
  held.pool->free_at_home(held);
}

}  // namespace detail

using detail::access;

[[gnu::flatten]] buffer pool::allocate(std::size_t bytes, const stream& on, std::size_t alignment) {
  buffer taken;
  if (!state_->allocate(taken.held_, bytes, access::state(on), alignment)) [[unlikely]] {
    throw state_->shortage(bytes, &access::state(on));
  }
  return taken;
}

[[gnu::flatten]] std::optional<buffer> pool::try_allocate(std::size_t bytes, const stream& on,
                                                          std::size_t alignment) {
  buffer taken;
  if (state_->allocate(taken.held_, bytes, access::state(on), alignment)) return taken;
  state_->note_refusal(bytes, access::state(on));
  return std::nullopt;
}

void buffer::reset(const stream& last_user) noexcept {
  if (held_.pool != nullptr) held_.pool->free_on(held_, access::state(last_user));
  held_ = {};
}

void buffer::used_on(const stream& other) {
  if (held_.pool != nullptr) held_.pool->used_on(held_, access::state(other));
}

}  // namespace weir
