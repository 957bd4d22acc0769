#include "allocators.hpp"

#include <weir/error.hpp>

#include "backends/cuda/device.hpp"
#include "device/access.hpp"
#include "memory/pool/pool_state.hpp"

namespace weir::python {

gpu_allocator::fronts& gpu_allocator::at(int gpu) {
  const auto index = static_cast<std::size_t>(gpu);
  if (index >= made_.size()) throw invalid_argument("there is no GPU " + std::to_string(gpu));
  if (fronts* const known = made_[index]) return *known;
  const std::lock_guard lock(making_);
  if (made_[index] == nullptr) {
    const device opened = open("cuda:" + std::to_string(gpu));
    if (peers_ask_) detail::cuda_device_of(opened).page_users().wait_to_be_asked();
    const cuda::pointer_pool lasting(opened, options_,
                                     {.eager_fences = false, .announced_captures = true});
    if (!recording_.file.empty()) {
      lasting.pool().start_recording(
          {recording_.file + "-gpu" + std::to_string(gpu) + ".csv", recording_.last_events});
    }
    auto made = std::make_unique<fronts>(fronts{lasting, {lasting, {.eager_fences = true}}, {}});
    made->for_pytorch = make_gpu_memory(*this, *made);
    made_[index] = made.release();
  }
  return *made_[index];
}

std::vector<pool*> gpu_allocator::pools() {
  std::vector<pool*> all;
  for (const fronts* each : made_) {
    if (each != nullptr) all.push_back(&each->lasting.pool());
  }
  return all;
}

void gpu_allocator::admit_all_peers() {
  const std::lock_guard lock(making_);
  peers_ask_ = false;
  for (pool* each : pools())
    static_cast<detail::cuda_device&>(detail::access::state(*each).device())
        .page_users()
        .admit_all();
}

void gpu_allocator::record_each(const std::string& prefix, std::size_t last_events) {
  const std::lock_guard lock(making_);
  recording_ = {prefix, last_events};
}

pool& host_allocator::pool_at(int index) {
  if (index != 0) throw invalid_argument("there is no CPU " + std::to_string(index));
  return pool_;
}

}  // namespace weir::python
