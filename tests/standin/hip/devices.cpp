// Devices, errors and memory.

#include <array>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <utility>

#include "backends/hip/abi.hpp"
#include "standin/hip/device.hpp"
#include "standin/machine.hpp"

namespace weir::standin::hip {
namespace {

thread_local int last_error = 0;

/// CUDA's two with peers.
CUdevice under(int gpu) {
  require(gpu >= 0 && gpu < gpu_count, "there is no such device");
  return 2 * gpu;
}

/// Memory goes back whichever GPU is current.
std::map<const void*, int>& owners() {
  static auto* const all = new std::map<const void*, int>;
  return *all;
}

int gpu_with(const void* address) {
  const std::lock_guard lock(the_machine().mutex);
  const auto found = owners().extract(address);
  require(!found.empty(), "this is not the start of an allocation");
  return found.mapped();
}

int owned(int status, void* const* address) {
  const std::lock_guard lock(the_machine().mutex);
  if (status == 0) owners()[*address] = current_gpu();
  return status;
}

}  // namespace

int& current_gpu() {
  thread_local int gpu = 0;
  return gpu;
}

int noted(int status) {
  if (status != CUDA_SUCCESS && status != CUDA_ERROR_NOT_READY) last_error = status;
  return status;
}

void require(bool kept, const char* rule) {
  if (kept) return;
  std::fprintf(stderr, "stand-in HIP runtime: %s\n", rule);
  std::abort();
}

on_gpu::on_gpu(int gpu) : gpu_(gpu) {
  require(cuDevicePrimaryCtxRetain(&context_, under(gpu)) == CUDA_SUCCESS, "a GPU has failed");
  cuCtxPushCurrent(context_);
}

on_gpu::~on_gpu() {
  static std::array<bool, gpu_count> kept{};
  cuCtxPopCurrent(nullptr);
  int releases = 1;
  {
    const std::lock_guard lock(the_machine().mutex);
    const bool keeps = context_->objects != 0;
    releases += (std::exchange(kept.at(gpu_), keeps) ? 1 : 0) - (keeps ? 1 : 0);
  }
  for (; releases != 0; --releases) cuDevicePrimaryCtxRelease(under(gpu_));
}

extern "C" {

int hipInit(unsigned flags) {
  return noted(cuInit(flags));
}

int hipRuntimeGetVersion(int* found) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no test changes it meanwhile
  const char* const other = std::getenv("WEIR_STANDIN_HIP_VERSION");
  *found = other != nullptr ? std::stoi(other) : version;
  return 0;
}

const char* hipGetErrorName(int status) {
  return status == CUDA_ERROR_OUT_OF_MEMORY ? "hipErrorOutOfMemory" : "hipErrorUnknown";
}

int hipGetLastError() {
  return std::exchange(last_error, 0);
}

int hipPeekAtLastError() {
  return last_error;
}

int hipGetDeviceCount(int* count) {
  *count = gpu_count;
  return 0;
}

int hipDeviceGet(int* device, int gpu) {
  under(*device = gpu);
  return 0;
}

int hipDeviceGetName(char* name, int length, int gpu) {
  std::snprintf(name, length, "stand-in GPU with wavefronts of %u", wavefront_lanes(gpu));
  return 0;
}

int hipDeviceGetPCIBusId(char* bus, int length, int gpu) {
  return noted(cuDeviceGetPCIBusId(bus, length, under(gpu)));
}

int hipDeviceTotalMem(std::size_t* bytes, int gpu) {
  return noted(cuDeviceTotalMem(bytes, under(gpu)));
}

int hipDeviceGetAttribute(int* value, int attribute, int gpu) {
  namespace abi = detail::hip_abi;
  const std::map<int, int> known{
      {abi::shares_managed_memory, gpu == 0 ? 1 : 0},
      {abi::integrated, 0},
      {abi::threads_per_multiprocessor, threads_per_multiprocessor()},
      {abi::multiprocessors, weir::standin::the_machine().multiprocessors},
      {abi::warp_lanes, wavefront_lanes(gpu)},
      {abi::shared_bytes_per_multiprocessor, 65'536}};
  require(known.contains(attribute), "the stand-in does not know this attribute");
  *value = known.at(attribute);
  return 0;
}

int hipGetDevice(int* gpu) {
  *gpu = current_gpu();
  return 0;
}

int hipSetDevice(int gpu) {
  under(current_gpu() = gpu);
  return 0;
}

int hipDeviceSynchronize() {
  return on(current_gpu(), cuCtxSynchronize);
}

int hipMemGetInfo(std::size_t* free, std::size_t* total) {
  return on(current_gpu(), cuMemGetInfo, free, total);
}

int hipMalloc(void** address, std::size_t bytes) {
  return owned(on(current_gpu(), cuMemAlloc, address, bytes), address);
}

int hipMallocManaged(void** address, std::size_t bytes, unsigned flags) {
  require(current_gpu() == 0, "the host cannot share this device's managed memory");
  return owned(on(current_gpu(), cuMemAllocManaged, address, bytes, flags), address);
}

int hipFree(void* address) {
  return on(gpu_with(address), cuMemFree, address);
}

int hipHostMalloc(void** address, std::size_t bytes, unsigned flags) {
  return owned(on(current_gpu(), cuMemHostAlloc, address, bytes, flags), address);
}

int hipHostFree(void* address) {
  return on(gpu_with(address), cuMemFreeHost, address);
}

int hipHostRegister(void* address, std::size_t bytes, unsigned flags) {
  return owned(on(current_gpu(), cuMemHostRegister, address, bytes, flags), &address);
}

int hipHostUnregister(void* address) {
  return on(gpu_with(address), cuMemHostUnregister, address);
}

int hipHostGetDevicePointer(void** address, void* on_host, unsigned flags) {
  return on(current_gpu(), cuMemHostGetDevicePointer, address, on_host, flags);
}

int hipPointerGetAttribute(void* value, int attribute, void* address) {
  return on(current_gpu(), cuPointerGetAttribute, value, attribute, address);
}

}  // extern "C"
}  // namespace weir::standin::hip
