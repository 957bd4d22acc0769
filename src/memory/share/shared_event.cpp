// An event crosses to another process as a flag that a thread of the sender's raises. CUDA's own
// events for this are undefined once their exporter has ended, and the system closes a flag then.

#include <cstdlib>
#include <list>
#include <mutex>
#include <thread>

#include <weir/sharing.hpp>

#include "device/access.hpp"
#include "memory/share/message.hpp"
#include "os/process_exit.hpp"

namespace weir {
namespace detail {
namespace {

/// The events that this process has sent, and whose flags are still down.
class sent_events {
 public:
  /// Never destroyed, since its threads may run until the process ends.
  static sent_events& all() {
    static auto* const only = [] {
      std::atexit([] { all().raise_known(); });
      return new sent_events;
    }();
    return *only;
  }

  void raise_when_passed(const event& point, descriptor flag) {
    std::list<entry> added;
    added.push_back({point, std::move(flag)});
    const auto own = added.begin();
    std::unique_lock lock(lock_);
    entries_.splice(entries_.end(), added);
    lock.unlock();
    try {
      std::thread([this, own] { wait_and_raise(own); }).detach();
    } catch (const std::system_error&) {
      take_out(own);
      throw error("cannot start a thread to send an event");
    }
  }

  /// A child must not keep the flags open for a parent that ends.
  void repair_after_fork() {
    for (entry& each : entries_) each.flag = {};
  }

 private:
  struct entry {
    event point;
    descriptor flag;
  };

  void wait_and_raise(std::list<entry>::iterator own) noexcept {
    try {
      own->point.synchronize();
      raise_flag(own->flag);
    } catch (const std::exception&) {
      // The flag breaks.
    }
    if (!process_is_exiting()) take_out(own);
  }

  void take_out(std::list<entry>::iterator own) {
    std::list<entry> gone;  // ends after the lock
    const std::lock_guard lock(lock_);
    gone.splice(gone.end(), entries_, own);
  }

  /// A program that has waited for its work may exit before those threads have had their turn.
  void raise_known() {
    const std::lock_guard lock(lock_);
    for (const entry& each : entries_) {
      if (access::is_known_done(each.point)) raise_flag(each.flag);
    }
  }

  brief_lock lock_;
  std::list<entry> entries_;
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
    waiter.hold_for_host([flag = flag_, stream = std::weak_ptr(waiter.lost_wait())] {
      if (look_at_flag(*flag, true) == flag_state::raised) return;
      if (const auto is_lost = stream.lock()) *is_lost = true;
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
