#pragma once

#include <memory>

#include "backends/opencl/api.hpp"
#include "device/fenced_stream.hpp"

namespace weir::detail {

/// Holds a reference to its queue, so even an adopted one can be fenced late.
class opencl_stream final : public fenced_stream<cl_ref<cl_event>> {
 public:
  opencl_stream(std::shared_ptr<device_state> device, cl_ref<cl_command_queue> queue,
                stream_options options, bool out_of_order);

  /// Exposes the queue.
  cl_command_queue share();

  /// The kernel's arguments are set.
  void launch(cl_kernel kernel, std::size_t groups, std::size_t lanes);

  void upload(const location& to, const void* from) override;
  void download(void* to, const location& from) override;
  void fill(const location& to, std::uint8_t value) override;
  void relocate(const location& to, const location& from) override;
  void copy(const location& to, const location& from) override { enqueue_copy(to, from); }

 private:
  cl_ref<cl_event> enqueue_copy(const location& to, const location& from);
  cl_ref<cl_event> enqueue_fence() override;
  bool is_passed(const cl_ref<cl_event>& fence) override;
  void host_waits_for(const cl_ref<cl_event>& fence) override;
  void enqueue_wait(const cl_ref<cl_event>& fence) override;
  void on_close() noexcept override;

  template <class Enqueue>
  void command(const char* call, Enqueue enqueue);
  void keep_order();

  cl_ref<cl_command_queue> queue_;
  bool out_of_order_;
};

}  // namespace weir::detail
