#include "allocators.hpp"

#include <algorithm>
#include <string>

#include <weir/error.hpp>

namespace weir::python {
namespace {

constexpr std::size_t tensor_alignment = 64;

std::size_t count_gpus() {
  const device_list all = list_devices();
  for (const unavailable_backend& each : all.unavailable) {
    if (each.name == "cuda") throw error(each.reason);
  }
  return static_cast<std::size_t>(
      std::count_if(all.devices.begin(), all.devices.end(),
                    [](const device_info& each) { return each.name.starts_with("cuda"); }));
}

}  // namespace

gpu_allocator::gpu_allocator(std::optional<std::size_t> budget, stream_options streams)
    : framework_allocator(budget), streams_(streams), slots_(count_gpus()) {}

const cuda::pointer_pool& gpu_allocator::at(int gpu) {
  const auto index = static_cast<std::size_t>(gpu);
  if (index >= slots_.size()) throw invalid_argument("there is no GPU " + std::to_string(gpu));
  slot& found = slots_[index];
  if (!found.made) {
    const std::lock_guard lock(making_);
    if (!found.made) {
      found.memory.emplace(open("cuda:" + std::to_string(gpu)), pool_options{.budget = budget()},
                           streams_);
      found.made = true;
    }
  }
  return *found.memory;
}

void gpu_allocator::used_on(void* address, CUstream_st* other) {
  for (const slot& each : slots_) {
    if (each.made && each.memory->used_on(address, other)) return;
  }
}

host_allocator::host_allocator(std::optional<std::size_t> budget)
    : framework_allocator(budget), pool_(cpu_, {.budget = budget}) {}

pool& host_allocator::pool_at(int index) {
  if (index != 0) throw invalid_argument("there is no CPU " + std::to_string(index));
  return pool_;
}

}  // namespace weir::python

namespace python = weir::python;

void* weir_pytorch_cuda_allocate(std::size_t bytes, int gpu, CUstream_st* on) {
  return python::pytorch_gpus->at(gpu).allocate(bytes, on);
}

// NOLINTNEXTLINE(bugprone-exception-escape): that GPU has given the block
void weir_pytorch_cuda_free(void* address, std::size_t /*bytes*/, int gpu,
                            CUstream_st* on) noexcept {
  if (address != nullptr) python::pytorch_gpus->at(gpu).free(address, on);
}

void weir_pytorch_cuda_record_stream(void* address, CUstream_st* other) {
  python::pytorch_gpus->used_on(address, other);
}

void* weir_pytorch_cpu_allocate(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  return python::pytorch_host->resource().allocate(bytes, python::tensor_alignment);
}

void weir_pytorch_cpu_free(void* address) noexcept {
  if (address == nullptr) return;
  python::pytorch_host->resource().deallocate(address, 0, python::tensor_alignment);
}
