#pragma once

#include <memory>

#include "backends/sim/driver.hpp"
#include "device/fenced_stream.hpp"

namespace weir::detail {

class sim_stream final : public fenced_stream<sim_fence> {
 public:
  /// Destroys the queue in the end, unless it is borrowed.
  sim_stream(std::shared_ptr<device_state> device, sim_driver& driver, sim::queue_handle handle,
             stream_traits traits);
  ~sim_stream() override;

  [[nodiscard]] sim_driver& driver() const { return driver_; }
  void enqueue(sim_effect effect);
  void replay(const std::shared_ptr<sim_graph>& graph);
  void enter_capture(sim_graph& graph);
  void leave_capture() noexcept { capture_ = nullptr; }

  [[nodiscard]] std::optional<std::uint64_t> capture_id() const override;
  void give_to_graph(const std::shared_ptr<void>& token, const graph_state& memory) override;
  std::shared_ptr<void> mark_in_capture() override;
  void upload(const location& to, const void* from) override;
  void download(void* to, const location& from) override;
  void fill(const location& to, std::uint8_t value) override;
  void relocate(const location& to, const location& from) override;
  void wait_on_host_until(epoch sealed, std::chrono::steady_clock::time_point deadline) override;

 private:
  sim_fence enqueue_fence() override;
  bool is_passed(const sim_fence& fence) override;
  void host_waits_for(const sim_fence& fence) override;
  void enqueue_wait(const sim_fence& fence) override;
  void wait_in_capture(void* mark) override;

  sim_driver& driver_;
  sim::queue_handle handle_;
  std::shared_ptr<sim_queue> queue_;
  bool borrowed_;
  std::atomic<sim_graph*> capture_{nullptr};
  std::size_t branch_ = 0;
};

}  // namespace weir::detail
