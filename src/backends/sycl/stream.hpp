#pragma once

#include <exception>
#include <memory>
#include <mutex>

#include "backends/sycl/device.hpp"
#include "device/fenced_stream.hpp"

namespace weir::detail {

using sycl_fence = std::shared_ptr<::sycl::event>;

/// Holds a copy of its queue, so even an adopted one can be fenced late.
class sycl_stream final : public fenced_stream<sycl_fence> {
 public:
  static std::shared_ptr<sycl_stream> make(sycl_device& owner, stream_options options);

  sycl_stream(sycl_device& owner, const ::sycl::queue& queue, stream_options options);

  /// Exposes the queue.
  ::sycl::queue share();

  /// Submits `describe(handler)` in the stream's order. The queue's shortcuts will not do: in DPC++
  /// 2025.3, `queue::memset` passes a barrier that waits for a host task.
  template <class Describe>
  void command(const char* what, Describe describe) {
    sycl_call(what, [&] {
      keep_order();
      queue_->submit(describe);
      note_command();
      keep_order();
    });
  }

  void upload(const location& to, const void* from) override;
  void download(void* to, const location& from) override;
  void fill(const location& to, std::uint8_t value) override;
  void relocate(const location& to, const location& from) override;
  void report_failure() override;

 private:
  /// The first that the queue has reported and nobody has been told of.
  struct failure {
    std::mutex mutex;
    std::exception_ptr first;
  };

  sycl_fence enqueue_fence() override;
  bool is_passed(const sycl_fence& fence) override;
  void host_waits_for(const sycl_fence& fence) override;
  void enqueue_wait(const sycl_fence& fence) override;

  void copy_bytes(void* to, const void* from, std::size_t bytes);
  void keep_order();

  std::shared_ptr<::sycl::queue> queue_;
  bool in_order_;
  std::shared_ptr<failure> failure_;  // null if the queue is adopted: it has its own handler
};

}  // namespace weir::detail
