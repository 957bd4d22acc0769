// Checked blocks between guards. A freed one is filled and held back, and then read once more.
//
// Fills go on the program's own stream, so they are in order with its work. A block with several
// users is filled once they are all done, since a wait of one for another might never end. Reading
// is done on a stream of the checker's, after the block's work is known to be done.

#include <cstring>
#include <deque>
#include <set>
#include <unordered_set>

#include "device/access.hpp"
#include "device/attempts.hpp"
#include "memory/check/checker.hpp"
#include "memory/pool/pool_state.hpp"

namespace weir::detail {
namespace {

constexpr std::uint8_t guard_byte = 0xa5;
constexpr std::uint8_t freed_byte = 0xdd;
constexpr std::size_t least_guard = 256;
constexpr std::size_t most_held_back_blocks = 1024;
constexpr std::size_t most_held_back_bytes = 64 * mib;

/// A stream may stall on the very thread that waits, so no wait is without an end.
constexpr std::chrono::milliseconds wait_to_read{1000};
constexpr std::chrono::milliseconds wait_to_fill{2};

class guarded_blocks final : public checker {
 public:
  guarded_blocks(pool_state& pool, bool has_whole_buffers)
      : checker(pool), has_front_(!has_whole_buffers), own_(pool.device().make_stream({})) {}
  ~guarded_blocks() override { own_->close(); }

  [[nodiscard]] std::size_t footprint(std::size_t bytes, std::size_t alignment) const override {
    if (bytes == 0 || bytes > max_bytes) return bytes;
    return front(alignment) + round_up(bytes + least_guard, pool_.block_alignment());
  }

  void correct(pool_stats& stats) override {
    stats.live_bytes = excess(stats.live_bytes, overhead_);
    stats.peak_live_bytes = std::max<std::size_t>(peak_, stats.live_bytes);
  }

  bool drain() override { return release(0, 0); }

  void before_sleep() override {
    std::unique_lock lock(lock_);
    dusks_and_dawns_ |= 1;
    lock.unlock();
    look();
    drain();
    for (unsigned round = 0; giving_back_ != 0; ++round) back_off(round);
    lock.lock();
    for (auto& [id, each] : live_)
      each.lost_guards_in_sleep |= std::exchange(each.has_guards, false);
    // A capture may have kept these from going.
    for (held_back& each : queue_) each.freed.has_guards = false, each.is_filled = true;
    unfilled_ = 0;
  }

  // Those guards are on no stream's order any more, since `look` has waited for them all.
  void after_wake() override {
    std::vector<allocation> awake;
    std::unique_lock lock(lock_);
    if (is_asleep()) ++dusks_and_dawns_;
    for (const auto& [id, each] : live_) {
      if (each.lost_guards_in_sleep) awake.push_back(each.inner);
    }
    lock.unlock();
    std::erase_if(awake, [&](const allocation& each) { return pool_.sleeps(each); });
    lock.lock();
    // The pool is awake whether or not this works, and a block can do without its guards.
    try_a_few_times([&] {
      for (const allocation& inner : awake) {
        const auto found = live_.find(inner.block());
        if (found != live_.end() && std::exchange(found->second.lost_guards_in_sleep, false))
          put_guards(found->second, *own_);
      }
    });
    try_a_few_times([&] { own_->wait_on_host(own_->fence()); });
  }

 private:
  struct held_back {
    block freed;
    bool is_filled;
  };

  [[nodiscard]] std::size_t front(std::size_t alignment) const {
    return has_front_ ? std::max({least_guard, alignment, pool_.block_alignment()}) : 0;
  }

  [[nodiscard]] bool is_asleep() const { return dusks_and_dawns_ % 2 != 0; }

  [[nodiscard]] bool host_may_write() const {
    return pool_.kind() != memory::device && pool_.kind() != spill_memory;
  }

  static extent body_of(const block& each) {
    const std::size_t begin = each.outer.offset - each.inner.offset;
    return {begin, begin + each.outer.size};
  }

  static location locate(const block& each, extent part) {
    return {each.memory ? each.memory.get() : each.inner.base, each.inner.offset, each.inner.size,
            each.inner.offset + part.begin, part.size()};
  }

  void fill(const block& each, extent part, std::uint8_t value, stream_state& on) const {
    if (part.size() == 0) return;
    if (!host_may_write()) return on.fill(locate(each, part), value);
    std::memset(each.inner.base->host() + each.inner.offset + part.begin, value, part.size());
  }

  void put_guards(block& each, stream_state& on) const {
    fill(each, {0, body_of(each).begin}, guard_byte, on);
    fill(each, {body_of(each).end, each.inner.size}, guard_byte, on);
    each.has_guards = true;
    each.dusks_and_dawns = dusks_and_dawns_;
  }

  bool prepare(block& made, std::size_t alignment) override {
    made.outer.base = made.inner.base;
    made.outer.offset = made.inner.offset + front(alignment);
    made.memory = made.inner.base->make_overlay();
    // A block that a sleep has overtaken may have no pages.
    if (!is_asleep() && made.dusks_and_dawns == dusks_and_dawns_) put_guards(made, *made.home);
    overhead_ += made.inner.size - made.outer.size;
    asked_ += made.outer.size;
    peak_ = std::max<std::size_t>(peak_, asked_);
    return true;
  }

  void retire(block gone, stream_state* last, epoch /*covering*/) noexcept override {
    if (!hold_back(gone, *last)) {
      overhead_ -= gone.inner.size - gone.outer.size;
      return free_plainly(gone, last, open_epoch);  // it may have been filled
    }
    if (finished_) return drain_for_good();
    try {
      fill_finished();
      release(most_held_back_blocks, std::min(most_held_back_bytes, pool_.limit_bytes() / 8));
    } catch (const std::exception&) {
      // It is held back, and a later call tries again.
    }
  }

  /// False, with `gone` as it was, if its streams take no fence now.
  bool hold_back(block& gone, stream_state& last) noexcept try {
    const std::lock_guard lock(lock_);
    asked_ -= gone.outer.size;
    // A sleep may have begun, and even ended, since the block left the list of live ones.
    if (!gone.has_guards || gone.dusks_and_dawns != dusks_and_dawns_ || pool_.device().is_gone())
      return false;
    const bool fills = gone.users.size() == 1 && !host_may_write() &&
                       &last.device() == &pool_.device() &&
                       last.enqueue_if_open([&] { fill(gone, body_of(gone), freed_byte, last); });
    fence_users(gone);
    queue_.emplace_back();
    overhead_ += gone.outer.size;
    queued_bytes_ += gone.inner.size;
    unfilled_ += fills ? 0 : 1;
    queue_.back() = {std::move(gone), fills};
    return true;
  } catch (const std::exception&) {
    return false;
  }

  /// It does not wait again for a stream that has not moved since it last kept the host waiting.
  void await(const stream_set& waits, std::chrono::milliseconds most) {
    const auto deadline = std::chrono::steady_clock::now() + most;
    for (const auto& [stream, point, had_ended] : waits) {
      const std::pair state(stream->id(), stream->poll());
      if (const std::lock_guard lock(lock_); stalled_.contains(state)) continue;
      stream->wait_on_host_until(point, deadline);
      const std::lock_guard lock(lock_);
      if (most == wait_to_read && stream->completed() < point) stalled_.insert(state);
    }
  }

  void fill_finished() {
    std::unique_lock lock(lock_);
    if (unfilled_ == 0 || pool_.device().capturing()) return;
    const stream_set newest = queue_.back().is_filled ? stream_set() : queue_.back().freed.users;
    lock.unlock();
    await(newest, wait_to_fill);
    lock.lock();
    for (held_back& each : queue_) {
      if (each.is_filled || !each.freed.users.have_passed()) continue;
      fill(each.freed, body_of(each.freed), freed_byte, *own_);
      own_->wait_on_host(own_->fence());
      each.is_filled = true;
      --unfilled_;
    }
  }

  /// Gives the oldest blocks back to the pool, down to those limits. The newest may be larger.
  bool release(std::size_t most_blocks, std::size_t most_bytes) {
    if (pool_.device().capturing() && !finished_) return false;
    for (bool released = false;; released = true) {
      std::unique_lock lock(lock_);
      const bool is_within =
          queue_.size() <= most_blocks && (queued_bytes_ <= most_bytes || queue_.size() == 1);
      if (is_within) return released;
      held_back oldest = std::move(queue_.front());
      queue_.pop_front();
      queued_bytes_ -= oldest.freed.inner.size;
      unfilled_ -= oldest.is_filled ? 0 : 1;
      ++giving_back_;
      lock.unlock();
      try {
        give_back(oldest);
        --giving_back_;
      } catch (...) {
        lock.lock();
        --giving_back_;
        queued_bytes_ += oldest.freed.inner.size;
        unfilled_ += oldest.is_filled ? 0 : 1;
        queue_.push_front(std::move(oldest));
        throw;
      }
    }
  }

  /// The program's streams may be gone by now, so the block is freed on one of the checker's.
  void give_back(held_back& oldest) {
    std::shared_ptr<stream_state> last = own_;
    if (!pool_.device().is_gone()) {
      const bool may_wait = !pool_.device().capturing();
      if (may_wait) await(oldest.freed.users, wait_to_read);
      if (!oldest.freed.users.have_passed()) {
        last = pool_.device().make_stream({});
        oldest.freed.users.hold_back(*last);
      } else if (may_wait) {
        const std::lock_guard lock(lock_);
        verify(oldest.freed, oldest.is_filled);
      }
    }
    overhead_ -= oldest.freed.inner.size;
    pool_.free(oldest.freed.inner, last.get());
    if (last != own_) last->close();
  }

  void look() override {
    stream_set streams;
    std::unordered_set<std::string> settled;  // others come from threads that are still at work
    const auto note = [&](const block& each) {
      streams.add(*each.home);
      for (const auto& user : each.users) streams.add(*user.stream);
      settled.insert(each.name);
    };
    std::unique_lock lock(lock_);
    for (const auto& [id, each] : live_) note(each);
    for (const held_back& each : queue_) note(each.freed);
    lock.unlock();
    if (!pool_.device().wait_for_all_work()) {
      for (const auto& [each, until, had_ended] : streams)
        each->wait_on_host(each->takes_work() || each->takes_late_fences() ? each->fence()
                                                                           : each->sealed());
    }
    fill_finished();
    lock.lock();
    for (auto& [id, each] : live_) {
      if (settled.contains(each.name)) verify(each, false);
    }
    for (held_back& each : queue_) {
      if (each.freed.users.have_passed()) verify(each.freed, each.is_filled);
    }
  }

  /// Each block is reported once.
  void verify(block& each, bool is_filled) {
    if (!each.has_guards) return;
    const extent body = body_of(each);
    const auto holds = [&](extent part, std::uint8_t value, const char* where) {
      const std::optional<std::size_t> at = first_other_byte(each, part, value);
      if (at) {
        report(each, "was written at offset " +
                         std::to_string(as_signed(*at) - as_signed(body.begin)) + where);
      }
      return !at;
    };
    each.has_guards = holds({body.end, each.inner.size}, guard_byte, ", past its end") &&
                      holds({0, body.begin}, guard_byte, ", before its start") &&
                      (!is_filled || holds(body, freed_byte, ", after it was freed"));
  }

  std::optional<std::size_t> first_other_byte(const block& each, extent part, std::uint8_t value) {
    for (std::size_t begin = part.begin; begin < part.end; begin += 4 * mib) {
      const location piece = locate(each, {begin, std::min(begin + 4 * mib, part.end)});
      const std::byte* first = piece.base->host();
      if (first != nullptr) {
        first += piece.offset;
      } else {
        own_->read(copy_, piece);
        first = copy_.data();
      }
      if (*first == std::byte{value} && std::memcmp(first, first + 1, piece.size - 1) == 0)
        continue;
      return begin + static_cast<std::size_t>(
                         std::find_if(first, first + piece.size,
                                      [&](std::byte b) { return b != std::byte{value}; }) -
                         first);
    }
    return std::nullopt;
  }

  bool has_front_;  // a whole buffer starts with its block
  std::shared_ptr<stream_state> own_;
  std::deque<held_back> queue_;
  std::size_t queued_bytes_ = 0;
  std::size_t unfilled_ = 0;
  std::set<std::pair<std::uint64_t, epoch>> stalled_;
  std::vector<std::byte> copy_;
  std::atomic<unsigned> giving_back_{0};  // threads that may still read a freed block
  std::size_t asked_ = 0;
  std::atomic<std::size_t> peak_{0};
  std::atomic<std::size_t> overhead_{0};  // guards, and all that is held back
};

}  // namespace

std::unique_ptr<checker> make_guarded_blocks(pool_state& pool, bool has_whole_buffers) {
  return std::make_unique<guarded_blocks>(pool, has_whole_buffers);
}

}  // namespace weir::detail
