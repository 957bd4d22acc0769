#include "os/service_thread.hpp"

#include <algorithm>
#include <chrono>
#include <memory>
#include <mutex>
#include <thread>

#include "os/background.hpp"
#include "os/process_exit.hpp"

namespace weir::detail {

// Neither is ever destroyed, since its thread may run until the process ends.

service_thread& service_thread::for_releases() {
  static auto* const only = new service_thread;
  return *only;
}

service_thread& service_thread::for_signals() {
  static auto* const only = new service_thread;
  return *only;
}

void service_thread::add(look added) {
  const std::lock_guard lock(lock_);
  if (running_in_ != process_generation() && to_other_callers == nullptr) {
    if (running_in_ != 0) {  // all that is a parent's
      watched_ = new std::vector<look>;
      keep_until_exit(std::make_shared<std::vector<look>>(std::exchange(added_, {})));
    }
    running_in_ = 0;
    start_in_background([this] { serve(); });
    running_in_ = process_generation();
  }
  added_.push_back(std::move(added));
}

bool service_thread::look_at_all() {
  std::unique_lock lock(lock_);
  has_news_ = !added_.empty();
  std::ranges::move(std::exchange(added_, {}), std::back_inserter(*watched_));
  if (watched_->empty()) return running_in_ = 0, false;
  lock.unlock();
  has_news_ |= std::erase_if(*watched_, [](look& each) { return !each(); }) != 0;
  return true;
}

void service_thread::serve() noexcept {  // NOLINT(bugprone-exception-escape): only without a heap
  using namespace std::chrono_literals;
  using clock = std::chrono::steady_clock;
  for (clock::time_point last_news; !process_is_exiting() && look_at_all();) {
    if (has_news_) last_news = clock::now();
    std::this_thread::sleep_for(
        std::clamp<clock::duration>((clock::now() - last_news) / 16, 20us, 1ms));
  }
}

}  // namespace weir::detail
