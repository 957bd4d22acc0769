#include "device/kept_objects.hpp"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>

#include "device/attempts.hpp"
#include "device/stream_state.hpp"
#include "os/background.hpp"
#include "os/process_exit.hpp"

namespace weir::detail {
namespace {

/// How long even an idle stream may take to pass a new fence.
constexpr std::chrono::milliseconds time_to_pass_a_fence{2};
constexpr std::chrono::milliseconds time_between_looks{2};

/// One thread looks after all streams that keep objects, and ends when none does.
class stream_watch {
 public:
  /// Never destroyed, since its thread may run until the process ends.
  static stream_watch& instance() {
    static auto* const only = new stream_watch;
    return *only;
  }

  void add(const std::shared_ptr<stream_state>& stream) {
    const std::lock_guard lock(lock_);
    if (std::ranges::count(added_, stream) == 0) added_.push_back(stream);
    if (running_in_ == process_generation()) return;
    start_in_background([this] { serve(); });
    running_in_ = process_generation();
  }

 private:
  using stream_list = std::vector<std::shared_ptr<stream_state>>;

  void serve() noexcept {
    for (stream_list watched; take_added(watched);) {
      std::this_thread::sleep_for(time_between_looks);
      std::erase_if(watched, [](const auto& each) {
        bool goes_on = false;
        try_a_few_times([&] { goes_on = !each->device().is_gone() && each->kept().look(); });
        return !goes_on;
      });
    }
  }

  /// False if the thread is to end.
  bool take_added(stream_list& watched) {
    stream_list taken;  // ends after the lock
    const std::lock_guard lock(lock_);
    taken.swap(added_);
    for (const auto& each : taken) {
      if (std::ranges::count(watched, each) == 0) watched.push_back(each);
    }
    if (watched.empty()) running_in_ = 0;
    return !watched.empty();
  }

  long_lock lock_;
  stream_list added_;
  std::uint32_t running_in_ = 0;  // a generation
};

}  // namespace

kept_objects::~kept_objects() {
  // The stream may use them for ever, as far as anyone can tell.
  for (auto& [last_use, object] : entries_) keep_until_exit(std::move(object));
}

bool kept_objects::can_pass(epoch last_use) const {
  return user_.sealed() >= last_use || user_.fences_order_others();
}

void kept_objects::add(epoch last_use, const std::shared_ptr<void>& object) noexcept {
  bool is_settled = false;
  bool is_worth_watching = false;
  try_a_few_times([&] {
    user_.seal_if_harmless(last_use);
    if (user_.sealed() >= last_use) {
      is_settled = user_.retain_until_done(object);
      if (is_settled) return;
      user_.wait_on_host_until(last_use, std::chrono::steady_clock::now() + time_to_pass_a_fence);
    }
    is_settled = user_.completed() >= last_use;
    is_worth_watching = can_pass(last_use);
  });
  if (is_settled) return;
  try {
    const std::lock_guard lock(entries_lock_);
    entries_.emplace_back(last_use, object);
    any_ = true;
  } catch (const std::bad_alloc&) {
    return keep_until_exit(object);
  }
  if (is_worth_watching)
    try_a_few_times([&] { stream_watch::instance().add(user_.shared_from_this()); });
}

void kept_objects::note_closed() noexcept {
  std::unique_lock lock(entries_lock_);
  std::vector<entry> all = std::exchange(entries_, {});
  lock.unlock();
  for (auto& [last_use, object] : all)
    user_.device().is_gone() ? keep_until_exit(std::move(object)) : add(last_use, object);
}

bool kept_objects::look() {
  if (user_.device().capturing()) return true;
  if (user_.fences_order_others()) user_.seal_if_harmless(user_.open());
  user_.poll();
  let_go_of_finished();
  const std::lock_guard lock(entries_lock_);
  return std::ranges::any_of(entries_, [&](const entry& each) { return can_pass(each.first); });
}

void kept_objects::let_go_of_some() noexcept {
  if (user_.device().capturing()) return;
  const std::lock_guard lock(letting_go_);
  while (take_finished()) {
  }
}

std::shared_ptr<void> kept_objects::take_finished() {
  const std::lock_guard lock(entries_lock_);
  const auto found = std::ranges::find_if(
      entries_, [&](const entry& each) { return each.first <= user_.completed(); });
  any_ = !entries_.empty();
  if (found == entries_.end()) return nullptr;
  std::shared_ptr<void> finished = std::move(found->second);
  entries_.erase(found);
  return finished;
}

}  // namespace weir::detail
