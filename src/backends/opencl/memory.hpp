#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>

#include <weir/opencl.hpp>

#include "backends/opencl/api.hpp"
#include "device/stream_state.hpp"

namespace weir::detail {

/// A `cl_mem` in device memory.
///
/// Using one `cl_mem` from two queues at once is undefined, even at different offsets. So each
/// block of a pool's segment has a sub-buffer, made when it is first asked for, and the parent is
/// never used. A sub-buffer stays until a later block overlaps it: a free then needs no driver
/// call, and a frame that repeats finds its sub-buffers made.
class opencl_buffer final : public region {
 public:
  /// With `divided` false, it is one block and is used as it is. It may be a sub-buffer then.
  opencl_buffer(std::shared_ptr<device_state> device, cl_ref<cl_mem> buffer, bool divided);

  /// Null without a base. Throws `weir::invalid_argument` for all but OpenCL device memory.
  static opencl::native_span native(const location& place);

  [[nodiscard]] std::uintptr_t address_space() const override {
    return reinterpret_cast<std::uintptr_t>(buffer_.get());
  }
  std::unique_ptr<region> make_overlay() override;

 private:
  struct part {
    std::size_t end;
    cl_ref<cl_mem> buffer;
  };

  cl_mem sub_buffer(std::size_t offset, std::size_t bytes);

  cl_ref<cl_mem> buffer_;
  bool divided_;
  std::mutex mutex_;
  std::map<std::size_t, part> parts_;  // by offset, and disjoint
};

/// Pinned memory: a buffer that the driver put in host memory, mapped for as long as it lives.
/// `queue` holds no work but such mappings. Null if there is no memory.
std::unique_ptr<region> map_opencl_buffer(std::shared_ptr<device_state> device,
                                          cl_ref<cl_command_queue> queue, cl_ref<cl_mem> buffer,
                                          std::size_t bytes, std::size_t alignment);

}  // namespace weir::detail
