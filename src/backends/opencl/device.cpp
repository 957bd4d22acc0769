#include "backends/opencl/device.hpp"

#include <algorithm>
#include <bit>

#include "backends/opencl/memory.hpp"
#include "backends/opencl/stream.hpp"
#include "core/sizes.hpp"
#include "core/weak_cache.hpp"
#include "device/access.hpp"
#include "device/host_region.hpp"
#include "os/background.hpp"

namespace weir::detail {
namespace {

std::size_t base_alignment(cl_device_id id) {
  const auto bits = cl_info<cl_uint>(cl().clGetDeviceInfo, id, CL_DEVICE_MEM_BASE_ADDR_ALIGN);
  return std::bit_ceil(std::max<std::size_t>(bits / 8, granule));
}

std::shared_ptr<ledger> ledger_of(cl_device_id id) {
  return weak_cache<cl_device_id, ledger>::instance().find_or(id, [&] {
    return std::make_shared<ledger>(
        cl_info<cl_ulong>(cl().clGetDeviceInfo, id, CL_DEVICE_GLOBAL_MEM_SIZE));
  });
}

}  // namespace

bool is_usable(cl_device_id id) {
  const std::string version = cl_info_text(cl().clGetDeviceInfo, id, CL_DEVICE_VERSION) + " ";
  return !version.starts_with("OpenCL 1.0 ") && !version.starts_with("OpenCL 1.1 ") &&
         cl_info<cl_bool>(cl().clGetDeviceInfo, id, CL_DEVICE_AVAILABLE) != 0;
}

device_info describe_opencl(std::string name, cl_device_id id) {
  auto* const platform = cl_info<cl_platform_id>(cl().clGetDeviceInfo, id, CL_DEVICE_PLATFORM);
  return {std::move(name),
          cl_info_text(cl().clGetDeviceInfo, id, CL_DEVICE_NAME) + " (" +
              cl_info_text(cl().clGetPlatformInfo, platform, CL_PLATFORM_NAME) + ")",
          cl_info<cl_ulong>(cl().clGetDeviceInfo, id, CL_DEVICE_GLOBAL_MEM_SIZE)};
}

std::shared_ptr<opencl_device> share_opencl_device(std::string name, cl_ref<cl_context> context,
                                                   cl_device_id id) {
  using cache = weak_cache<std::pair<cl_context, cl_device_id>, opencl_device>;
  return cache::instance().find_or({context.get(), id}, [&] {
    return make_to_end_aside<opencl_device>(std::move(name), std::move(context), id);
  });
}

opencl_device& opencl_device_of(const device& owner) {
  return as_native<opencl_device>(owner, "opencl");
}

opencl_device::opencl_device(std::string name, cl_ref<cl_context> context, cl_device_id id)
    : device_state(backend_kind::opencl, describe_opencl(std::move(name), id), ledger_of(id)),
      id_(cl_retained(id, cl().clRetainDevice, cl().clReleaseDevice)),
      context_(std::move(context)),
      alignment_(base_alignment(id)),
      largest_allocation_(round_down(
          cl_info<cl_ulong>(cl().clGetDeviceInfo, id, CL_DEVICE_MAX_MEM_ALLOC_SIZE), alignment_)),
      shares_host_memory_(
          cl_info<cl_bool>(cl().clGetDeviceInfo, id, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0) {
  wraps_pages_ = shares_host_memory_ && can_wrap_pages(context_.get());
  watch_for_exit();
}

memory_traits opencl_device::traits(memory kind) {
  // In OpenCL 1.2, no buffer is the host's and the kernels' at once.
  if (kind == memory::mapped || kind == memory::managed) refuse_kind(kind);
  if (kind == memory::host) return {.account = host_ledger().get()};
  return {.account = kind == memory::device ? &account() : host_ledger().get(),
          .largest_allocation = largest_allocation_,
          .alignment = alignment_,
          .has_sub_buffers = kind != memory::pinned};
}

cl_ref<cl_command_queue> opencl_device::make_queue() const {
  cl_int status = CL_SUCCESS;
  cl_command_queue made = cl().clCreateCommandQueue(context(), id(), 0, &status);
  cl_check(status, "clCreateCommandQueue");
  return cl_own(made, cl().clReleaseCommandQueue);
}

std::shared_ptr<stream_state> opencl_device::make_stream(stream_options options) {
  return std::make_shared<opencl_stream>(shared_from_this(), queues_.enter(make_queue()), options,
                                         false);
}

std::unique_ptr<region> opencl_device::allocate(const segment_request& wanted) {
  if (wanted.kind == memory::host) return host_region::make(shared_from_this(), wanted);
  const bool pinned = wanted.kind == memory::pinned;
  const bool anonymous = wraps_pages_ && !wanted.driver_allocated;
  // The driver's own mapping may start anywhere.
  const std::size_t bytes = wanted.bytes + (pinned && !anonymous ? wanted.alignment : 0);
  if (bytes > largest_allocation_) return nullptr;
  const cl_mem_flags place = wanted.kind == memory::device ? 0 : CL_MEM_ALLOC_HOST_PTR;
  const opencl_storage made =
      anonymous ? wrap_anonymous_pages(context(), bytes, std::max(wanted.alignment, alignment_))
                : make_opencl_buffer(context(), place, bytes);
  if (!made.buffer) return nullptr;
  if (!pinned)
    return std::make_unique<opencl_buffer>(shared_from_this(), made, !wanted.is_one_block);
  std::call_once(mapping_queue_made_, [&] { mapping_queue_ = make_queue(); });
  return map_opencl_buffer(shared_from_this(), mapping_queue_, made, bytes, wanted.alignment);
}

}  // namespace weir::detail
