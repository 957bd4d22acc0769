// Finding the machine's GPUs, and opening one device for each context.

#include "backends/backends.hpp"
#include "backends/cuda/device.hpp"
#include "core/weak_cache.hpp"
#include "device/access.hpp"

namespace weir::detail {
namespace {

cu::ordinal gpu_at(std::size_t index) {
  cu::ordinal gpu = 0;
  cuda_check(cuda_api().cuDeviceGet(&gpu, static_cast<int>(index)), "cuDeviceGet");
  return gpu;
}

std::shared_ptr<CUctx_st> retain_primary(cu::ordinal gpu) {
  cu::context primary = nullptr;
  cuda_check(cuda_api().cuDevicePrimaryCtxRetain(&primary, gpu), "cuDevicePrimaryCtxRetain");
  return {primary, [gpu](cu::context /*primary*/) {
            if (!driver_is_gone(backend_kind::cuda)) cuda_api().cuDevicePrimaryCtxRelease(gpu);
          }};
}

/// A context's id, unlike its handle, is never used again.
device device_for(cu::ordinal gpu, const std::shared_ptr<CUctx_st>& context) {
  unsigned long long id = 0;
  cuda_check(cuda_api().cuCtxGetId(context.get(), &id), "cuCtxGetId");
  return access::wrap(weak_cache<unsigned long long, cuda_device>::instance().find_or(
      id, [&] { return std::make_shared<cuda_device>(gpu, context); }));
}

}  // namespace

// It makes no context, which would cost each GPU hundreds of megabytes.
std::vector<listed_device> list_cuda() {
  int count = 0;
  cuda_check(cuda_api().cuDeviceGetCount(&count), "cuDeviceGetCount");
  if (count == 0) throw error("the CUDA driver reports no device");
  std::vector<listed_device> listed;
  while (std::ssize(listed) < count) listed.push_back({describe_cuda(gpu_at(listed.size())), true});
  return listed;
}

device open_cuda(std::size_t index) {
  const cu::ordinal gpu = gpu_at(index);
  return device_for(gpu, retain_primary(gpu));
}

device adopt_cuda_context(cu::context context) {
  cu::ordinal gpu = 0;
  {
    const in_context scope(context);
    cuda_check(cuda_api().cuCtxGetDevice(&gpu), "cuCtxGetDevice");
  }
  unsigned flags = 0;
  int primary_exists = 0;
  cuda_check(cuda_api().cuDevicePrimaryCtxGetState(gpu, &flags, &primary_exists),
             "cuDevicePrimaryCtxGetState");
  if (primary_exists != 0) {
    const auto primary = retain_primary(gpu);
    if (primary.get() == context) return device_for(gpu, primary);
  }
  return device_for(gpu, {std::shared_ptr<void>(), context});
}

}  // namespace weir::detail
