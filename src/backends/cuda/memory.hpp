#pragma once

#include <cstddef>
#include <memory>

#include "backends/cuda/device.hpp"
#include "device/stream_state.hpp"

namespace weir::detail {

/// Memory of any kind that kernels can address. As itself, it is adopted and owns nothing.
class cuda_region : public region {
 public:
  cuda_region(std::shared_ptr<cuda_device> device, cu::address start, std::byte* host)
      : region(std::move(device), host), start_(start) {}

  [[nodiscard]] cu::address start() const { return start_; }
  [[nodiscard]] std::uintptr_t address() const override {
    return host() != nullptr ? region::address() : start_;
  }

 protected:
  [[nodiscard]] cuda_device& owner() const { return static_cast<cuda_device&>(device()); }

 private:
  cu::address start_;
};

/// For a place that is known to be on a CUDA device.
inline cu::address cuda_address(const location& place) {
  return static_cast<const cuda_region&>(*place.base).start() + place.offset;
}

// These give null if the driver has no memory, or no addresses.
std::unique_ptr<region> allocate_cuda_segment(const std::shared_ptr<cuda_device>& device,
                                              memory kind, std::size_t bytes,
                                              std::size_t alignment);
std::unique_ptr<region> reserve_cuda_range(const std::shared_ptr<cuda_device>& device,
                                           std::size_t bytes);

}  // namespace weir::detail
