#pragma once

#include <memory>
#include <mutex>

#include <weir/cpu.hpp>

#include "backends/cpu/work_queue.hpp"
#include "device/stream_state.hpp"

namespace weir::detail {

/// Runs its work on the program's executor, or else on a thread that starts with the first task.
class cpu_stream final : public stream_state {
 public:
  cpu_stream(std::shared_ptr<device_state> device, stream_options options, cpu::executor submit);

  void launch(std::unique_ptr<task> work);

  template <class Callable>
  void launch_callable(Callable work) {
    launch(std::make_unique<task_of<Callable>>(std::move(work)));
  }

  /// Runs brief work on this thread, if the stream is known to have no other. Returns whether it
  /// did.
  template <class Work>
  bool run_if_idle(Work work) {
    return !submit_ && queue_->run_if_empty(work);
  }

  void upload(const location& to, const void* from) override;
  void download(void* to, const location& from) override;
  void fill(const location& to, std::uint8_t value) override;
  void relocate(const location& to, const location& from) override;
  void hold_for_host(std::function<bool(bool)> is_open) override {
    launch_callable([is_open = std::move(is_open)] { is_open(true); });
  }
  bool retain_until_done(const std::shared_ptr<void>& object) override;
  void report_failure() override;

 private:
  bool signal(epoch ending) override;
  epoch query() override;
  void block_host(epoch sealed) override;
  void block_stream(stream_state& other, epoch sealed) override;
  void on_close() noexcept override;

  void submit_locked(std::unique_ptr<task> work);

  std::shared_ptr<work_queue> queue_;
  cpu::executor submit_;
  long_lock submit_mutex_;  // keeps the executor's order the same as the queue's
};

}  // namespace weir::detail
