#include <thrust/execution_policy.h>
#include <thrust/scan.h>

#include <cstdint>
#include <stdexcept>

#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

#include "cuda_peers.hpp"

namespace weir::bench {
namespace {

void must(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

}  // namespace

// CUB is fastest with a count of 32 bits.
template <class T>
std::size_t cuda_peers<T>::with_cub(void* storage, std::size_t bytes) const {
  must(cub::DeviceScan::InclusiveSum(storage, bytes, in, out, static_cast<int>(count), stream));
  return bytes;
}

template <class T>
std::size_t cuda_peers<T>::select_with_cub(void* storage, std::size_t bytes, const void* flags,
                                           void* selected) const {
  must(cub::DeviceSelect::Flagged(storage, bytes, in, static_cast<const std::uint8_t*>(flags), out,
                                  static_cast<int*>(selected), static_cast<int>(count), stream));
  return bytes;
}

template <class T>
void cuda_peers<T>::with_thrust() const {
  thrust::inclusive_scan(thrust::cuda::par_nosync.on(stream), in, in + count, out);
}

template <class T>
void cuda_peers<T>::copy() const {
  must(cudaMemcpyAsync(out, in, count * sizeof(T), cudaMemcpyDeviceToDevice, stream));
}

template struct cuda_peers<std::int32_t>;
template struct cuda_peers<float>;

}  // namespace weir::bench
