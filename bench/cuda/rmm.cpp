#include <rmm/detail/export.hpp>

// Clang 14 does not take RMM's attribute before a namespace's name, and only RMM's build needs it.
#if defined(__clang__) && __clang_major__ < 15
#undef RMM_EXPORT
#define RMM_EXPORT
#endif

#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>

#include "backends/cuda/abi.hpp"
#include "rivals.hpp"

namespace weir::bench {
namespace {

/// It starts empty and grows, as the others do.
struct rmm_pool {
  CUdeviceptr allocate(std::size_t bytes, CUstream on) {
    return detail::cu::as_address(pool.allocate(::cuda::stream_ref(on), bytes, alignment));
  }
  void free(CUdeviceptr address, std::size_t bytes, CUstream on) {
    pool.deallocate(::cuda::stream_ref(on), detail::cu::as_pointer(address), bytes, alignment);
  }

  static constexpr std::size_t alignment = 256;
  rmm::mr::pool_memory_resource pool{rmm::mr::cuda_memory_resource(), 0};
};

}  // namespace

std::unique_ptr<rival> make_rmm(const trace& calls, const std::vector<CUstream>& streams) {
  return std::make_unique<pointer_rival<rmm_pool>>(calls, streams);
}

}  // namespace weir::bench
