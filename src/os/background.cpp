#include "os/background.hpp"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <future>
#include <memory>

#include "core/locks.hpp"
#include "os/detached.hpp"
#include "os/process_exit.hpp"

namespace weir::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto patience = 250ms;
/// While one job is held up, the next mostly is too.
constexpr auto patience_after_a_stall = 5ms;
constexpr auto patience_at_exit = 1s;

class background_threads {
 public:
  /// Never destroyed, since its threads may run until the process ends.
  static background_threads& all() {
    // A driver has started by now, so this handler runs before the driver's own.
    static auto* const only = (std::atexit([] { all().await_at_exit(); }), new background_threads);
    return *only;
  }

  void repair_after_fork() { running = overdue = 0; }

  std::atomic<unsigned> running{0};
  std::atomic<unsigned> overdue{0};

 private:
  void await_at_exit() const {
    note_exit();
    const auto deadline = std::chrono::steady_clock::now() + patience_at_exit;
    for (unsigned round = 0; running != 0 && std::chrono::steady_clock::now() < deadline; ++round)
      back_off(round);
  }

  fork_watch watch_{this, repair_only<background_threads>};
};

struct job_aside {
  ~job_aside() {
    if (is_overdue) --background_threads::all().overdue;
  }

  std::function<void()> run;
  std::promise<void> done;
  bool is_overdue = false;
};

thread_local bool is_aside = false;

}  // namespace

void start_in_background(std::function<void()> job) {
  background_threads& threads = background_threads::all();
  ++threads.running;
  try {
    run_detached([&threads, job = std::move(job)]() mutable {
      std::exchange(job, nullptr)();
      --threads.running;
    });
  } catch (...) {
    --threads.running;
    throw;
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): the job does not throw
void run_aside(std::function<void()> job) noexcept {
  if (is_aside || process_is_exiting()) return job();
  std::shared_ptr<job_aside> shared;
  std::future<void> done;
  try {
    shared = std::make_shared<job_aside>();
    shared->run = std::exchange(job, nullptr);
    done = shared->done.get_future();
    start_in_background([shared] {
      is_aside = true;
      std::exchange(shared->run, nullptr)();
      is_aside = false;
      shared->done.set_value();
    });
  } catch (const std::exception&) {
    return shared ? shared->run() : job();
  }
  std::atomic<unsigned>& overdue = background_threads::all().overdue;
  if (done.wait_for(overdue == 0 ? patience : patience_after_a_stall) == std::future_status::ready)
    return;
  ++overdue;
  shared->is_overdue = true;
}

}  // namespace weir::detail
