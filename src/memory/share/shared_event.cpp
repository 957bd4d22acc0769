// An event crosses to another process as a flag that a thread of the sender's raises. CUDA's own
// events for this are undefined once their exporter has ended, and the system closes a flag then.

#include <cstdlib>
#include <map>
#include <mutex>
#include <system_error>

#include <weir/sharing.hpp>

#include "device/access.hpp"
#include "memory/share/message.hpp"
#include "os/service_thread.hpp"

namespace weir {
namespace detail {
namespace {

/// The events that this process has sent, and whose flags are still down.
class sent_events {
 public:
  /// Never destroyed, since the thread may run until the process ends.
  static sent_events& all() {
    static auto* const only = [] {
      std::atexit([] { all().raise_known(); });
      return new sent_events;
    }();
    return *only;
  }

  void raise_when_passed(const event& point, descriptor flag) try {
    std::unique_lock lock(lock_);
    entries_.emplace(key(access::source_of(point), access::epoch_of(point)),
                     entry{point, std::move(flag)});
    if (std::exchange(is_watched_, true)) return;
    lock.unlock();
    service_thread::for_signals().add([this] { return look(); });
  } catch (const std::system_error&) {
    const std::lock_guard lock(lock_);
    is_watched_ = false;
    throw error("cannot start a thread to send an event");
  }

  /// A child must not keep the flags open for a parent that ends.
  void repair_after_fork() {
    for (auto& [at, each] : entries_) each.flag = {};
    inherited_.merge(entries_);
    is_watched_ = false;
  }

 private:
  using key = std::pair<const timeline*, epoch>;
  struct entry {
    event point;
    descriptor flag;
  };
  using entry_map = std::multimap<key, entry>;

  /// Whether it is passed or has failed. Its flag then rises, or breaks when it is closed.
  static bool is_over(const entry& each) noexcept try {
    // On `sim`, work runs only while the host waits.
    if (const stream_state* const source = access::source_of(each.point)->as_stream();
        source != nullptr && source->device().backend() == backend_kind::sim)
      each.point.synchronize();
    if (!each.point.done()) return false;
    raise_flag(each.flag);
    return true;
  } catch (const std::exception&) {
    return true;
  }

  /// Asks only about the oldest event of each stream. No other thread takes entries out.
  bool look() noexcept {
    entry_map over;  // ends after the lock
    std::unique_lock lock(lock_);
    for (auto each = entries_.begin(); each != entries_.end();) {
      lock.unlock();
      const bool goes = is_over(each->second);
      lock.lock();
      if (goes)
        over.insert(entries_.extract(each++));
      else
        each = entries_.upper_bound({each->first.first, UINT64_MAX});
    }
    return is_watched_ = !entries_.empty();
  }

  /// A program that has waited for its work may exit before the thread has had its turn.
  void raise_known() {
    const std::lock_guard lock(lock_);
    for (const auto& [at, each] : entries_) {
      if (access::is_known_done(each.point)) raise_flag(each.flag);
    }
  }

  brief_lock lock_;
  entry_map entries_;
  entry_map inherited_;
  bool is_watched_ = false;
  fork_watch watch_{this, repair_only<sent_events>};
};

class received_event final : public timeline {
 public:
  explicit received_event(descriptor flag) : flag_(std::make_shared<descriptor>(std::move(flag))) {}

  bool has_passed(epoch /*point*/) override { return is_raised(false); }
  void wait_on_host(epoch /*point*/) override { std::ignore = is_raised(true); }

  void hold_back(stream_state& waiter, epoch /*point*/) override {
    const flag_state now = look_at_flag(*flag_, false);
    if (now == flag_state::broken) *waiter.lost_wait() = true;
    if (now != flag_state::down) return;
    use_driver(waiter.device().backend());
    waiter.hold_for_host(
        [flag = flag_, stream = std::weak_ptr(waiter.lost_wait())](bool may_block) {
          const flag_state then = look_at_flag(*flag, may_block);
          if (const auto is_lost = then == flag_state::broken ? stream.lock() : nullptr)
            *is_lost = true;
          return then != flag_state::down;
        });
  }

 private:
  [[nodiscard]] bool is_raised(bool waits) const {
    const flag_state now = look_at_flag(*flag_, waits);
    if (now == flag_state::broken)
      throw error("the process that sent this event has ended or failed before passing it");
    return now == flag_state::raised;
  }

  std::shared_ptr<descriptor> flag_;
};

}  // namespace
}  // namespace detail

void send(int socket, const event& point) {
  auto [raised, watched] = detail::make_flag();
  if (point.done()) {
    detail::raise_flag(raised);
  } else {
    detail::sent_events::all().raise_when_passed(point, std::move(raised));
  }
  detail::send_message(socket, {detail::message::of_event}, watched);
}

event receive_event(int socket) {
  detail::descriptor flag;
  detail::receive_message(socket, detail::message::of_event, flag);
  return detail::access::event_at(std::make_shared<detail::received_event>(std::move(flag)), 1);
}

}  // namespace weir
