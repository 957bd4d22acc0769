#pragma once

#include <cstdint>
#include <memory>

#include "backends/cuda/device.hpp"
#include "device/fenced_stream.hpp"

namespace weir::detail {

class cuda_stream final : public fenced_stream<cuda_event> {
 public:
  static std::shared_ptr<cuda_stream> make(const std::shared_ptr<cuda_device>& device,
                                           stream_options options);
  static std::shared_ptr<cuda_stream> adopt(const std::shared_ptr<cuda_device>& device,
                                            cu::stream handle, stream_options options);

  /// Destroys the stream in the end, unless it is borrowed.
  cuda_stream(const std::shared_ptr<cuda_device>& device, cu::stream handle, stream_traits traits);
  ~cuda_stream() override;

  /// What the calling thread must pass to the driver.
  [[nodiscard]] cu::stream handle() const;

  void launch(cu::function kernel, const cuda::launch_shape& shape, void** arguments);

  [[nodiscard]] bool is_captured() const override;
  void admit_allocation() override;
  void upload(const location& to, const void* from) override;
  void download(void* to, const location& from) override;
  void fill(const location& to, std::uint8_t value) override;
  void relocate(const location& to, const location& from) override;

 private:
  cuda_event enqueue_fence() override;
  bool is_passed(const cuda_event& fence) override;
  void host_waits_for(const cuda_event& fence) override;
  void enqueue_wait(const cuda_event& fence) override;

  void copy(cu::address to, cu::address from, std::size_t bytes);
  [[nodiscard]] bool driver_is_capturing() const;
  void refuse_if_capturing(const char* what) const;
  [[nodiscard]] bool is_another_threads() const;

  cuda_device& owner_;
  cu::stream handle_;
  bool borrowed_;
  std::uint64_t thread_;  // that made this object
};

/// Throws `weir::invalid_argument` for another back end's.
cuda_stream& cuda_stream_of(const stream& on);

}  // namespace weir::detail
