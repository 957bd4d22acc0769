// Finding and opening the machine's OpenCL devices.

#include <algorithm>
#include <array>

#include "backends/backends.hpp"
#include "backends/opencl/device.hpp"
#include "core/weak_cache.hpp"
#include "device/access.hpp"

namespace weir::detail {
namespace {

bool is_gpu(cl_device_id id) {
  const auto type = cl_info<cl_device_type>(cl().clGetDeviceInfo, id, CL_DEVICE_TYPE);
  return (type & CL_DEVICE_TYPE_GPU) != 0;
}

/// Over all platforms, GPUs first. Some drivers are not ready for two first calls at once.
std::vector<cl_device_id> find_devices() {
  static long_lock mutex;
  const std::lock_guard lock(mutex);
  cl_uint count = 0;
  if (cl().clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0) {
    throw error("no OpenCL driver is installed (pocl-opencl-icd is one that runs on the CPU)");
  }
  std::vector<cl_platform_id> platforms(count);
  cl_check(cl().clGetPlatformIDs(count, platforms.data(), nullptr), "clGetPlatformIDs");

  std::vector<cl_device_id> ids;
  for (cl_platform_id platform : platforms) {
    if (cl().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS)
      continue;
    const std::size_t first = ids.size();
    ids.resize(first + count);
    cl_check(cl().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, ids.data() + first, nullptr),
             "clGetDeviceIDs");
  }
  std::erase_if(ids, [](cl_device_id id) { return !is_usable(id); });
  if (ids.empty()) throw error("the OpenCL drivers report no available device with OpenCL 1.2");
  std::stable_partition(ids.begin(), ids.end(), is_gpu);
  return ids;
}

std::string name_at(std::size_t index) {
  return "opencl:" + std::to_string(index);
}

cl_ref<cl_context> make_context(cl_device_id id) {
  auto* const platform = cl_info<cl_platform_id>(cl().clGetDeviceInfo, id, CL_DEVICE_PLATFORM);
  const std::array<cl_context_properties, 3> properties{
      CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(platform), 0};
  cl_int status = CL_SUCCESS;
  cl_context made = cl().clCreateContext(properties.data(), 1, &id, nullptr, nullptr, &status);
  cl_check(status, "clCreateContext");
  return cl_own(made, cl().clReleaseContext);
}

}  // namespace

std::vector<listed_device> list_opencl() {
  std::vector<listed_device> listed;
  for (cl_device_id id : find_devices()) {
    listed.push_back({describe_opencl(name_at(listed.size()), id), is_gpu(id)});
  }
  return listed;
}

device open_opencl(std::size_t index) {
  return access::wrap(weak_cache<std::size_t, opencl_device>::instance().find_or(index, [&] {
    cl_device_id id = find_devices().at(index);
    return share_opencl_device(name_at(index), make_context(id), id);
  }));
}

}  // namespace weir::detail
