#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

#include <weir/opencl.hpp>

#include "backends/opencl/api.hpp"
#include "backends/opencl/sub_buffers.hpp"
#include "device/stream_state.hpp"

namespace weir::detail {

/// The buffer is null if there was no memory.
struct opencl_storage {
  cl_ref<cl_mem> buffer;
  pager* pages = nullptr;  ///< They live until the driver has destroyed the buffer.
};

opencl_storage make_opencl_buffer(cl_context context, cl_mem_flags place, std::size_t bytes,
                                  void* on_host = nullptr);
/// That takes a callback, and Wine has none.
bool can_wrap_pages(cl_context context);
opencl_storage wrap_anonymous_pages(cl_context context, std::size_t bytes, std::size_t alignment);

/// A `cl_mem` in device memory.
///
/// Using one `cl_mem` from two queues at once is undefined, even at different offsets. So each
/// block of a pool's segment has a sub-buffer, made when it is first asked for, and the parent is
/// never used.
class opencl_buffer final : public region {
 public:
  /// With `divided` false, it is one block and is used as it is. It may be a sub-buffer then.
  opencl_buffer(std::shared_ptr<device_state> device, opencl_storage storage, bool divided);

  /// Null without a base. Throws `weir::invalid_argument` for all but OpenCL device memory.
  static opencl::native_span native(const location& place);

  [[nodiscard]] std::uintptr_t address_space() const override {
    return reinterpret_cast<std::uintptr_t>(storage_.buffer.get());
  }
  [[nodiscard]] pager* paging() const override { return storage_.pages; }
  std::unique_ptr<region> make_overlay() override;

 private:
  opencl_storage storage_;
  bool divided_;
  sub_buffers parts_{device(), storage_.buffer.get()};
};

/// Pinned memory: a buffer in host memory, mapped for as long as it lives.
/// `queue` holds no work but such mappings. Null if there is no memory.
std::unique_ptr<region> map_opencl_buffer(std::shared_ptr<device_state> device,
                                          cl_ref<cl_command_queue> queue, opencl_storage storage,
                                          std::size_t bytes, std::size_t alignment);

}  // namespace weir::detail
