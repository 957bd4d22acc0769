// Finding the machine's GPUs, and opening one device for each context.

#include "backends/backends.hpp"
#include "backends/cuda/device.hpp"
#include "core/weak_cache.hpp"
#include "device/access.hpp"
#include "os/background.hpp"

namespace weir::detail {
namespace {

cu::ordinal gpu_at(const cuda_driver& api, std::size_t index) {
  cu::ordinal gpu = 0;
  api.check(api.cuDeviceGet(&gpu, static_cast<int>(index)), "cuDeviceGet");
  return gpu;
}

std::shared_ptr<CUctx_st> retain_primary(const cuda_driver& api, cu::ordinal gpu) {
  cu::context primary = nullptr;
  api.check(api.cuDevicePrimaryCtxRetain(&primary, gpu), "cuDevicePrimaryCtxRetain");
  return {primary, [&api, gpu](cu::context /*primary*/) {
            if (!driver_is_gone(api.backend)) api.cuDevicePrimaryCtxRelease(gpu);
          }};
}

/// A context's id, unlike its handle, is never used again.
device device_for(const cuda_driver& api, cu::ordinal gpu,
                  const std::shared_ptr<CUctx_st>& context) {
  unsigned long long id = 0;
  api.check(api.cuCtxGetId(context.get(), &id), "cuCtxGetId");
  return access::wrap(
      weak_cache<std::pair<backend_kind, unsigned long long>, cuda_device>::instance().find_or(
          {api.backend, id}, [&] { return make_to_end_aside<cuda_device>(api, gpu, context); }));
}

// It makes no context, which would cost each GPU hundreds of megabytes.
std::vector<listed_device> list_gpus(const cuda_driver& api) {
  int count = 0;
  api.check(api.cuDeviceGetCount(&count), "cuDeviceGetCount");
  if (count == 0) throw error("the driver reports no device");
  std::vector<listed_device> listed;
  while (std::ssize(listed) < count)
    listed.push_back({describe_cuda(api, gpu_at(api, listed.size())), true});
  return listed;
}

device open_gpu(const cuda_driver& api, std::size_t index) {
  const cu::ordinal gpu = gpu_at(api, index);
  return device_for(api, gpu, retain_primary(api, gpu));
}

}  // namespace

std::vector<listed_device> list_cuda() {
  return list_gpus(cuda_api());
}

device open_cuda(std::size_t index) {
  return open_gpu(cuda_api(), index);
}

std::vector<listed_device> list_hip() {
  return list_gpus(hip_api());
}

device open_hip(std::size_t index) {
  return open_gpu(hip_api(), index);
}

device adopt_cuda_context(const cuda_context& context) {
  const cuda_driver& api = context.api();
  cu::ordinal gpu = 0;
  {
    const in_context scope(context);
    api.check(api.cuCtxGetDevice(&gpu), "cuCtxGetDevice");
  }
  unsigned flags = 0;
  int primary_exists = 0;
  api.check(api.cuDevicePrimaryCtxGetState(gpu, &flags, &primary_exists),
            "cuDevicePrimaryCtxGetState");
  if (primary_exists != 0) {
    const auto primary = retain_primary(api, gpu);
    if (primary.get() == context.handle()) return device_for(api, gpu, primary);
  }
  return device_for(api, gpu, {std::shared_ptr<void>(), context.handle()});
}

}  // namespace weir::detail
