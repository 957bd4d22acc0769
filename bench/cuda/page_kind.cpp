// The kind of page that weir has chosen, by the driver's own account.

#include <fmt/core.h>

#include <weir/cuda.hpp>
#include <weir/pool.hpp>

#include "../rows.hpp"
#include "backends/cuda/api.hpp"
#include "core/sizes.hpp"
#include "driver.hpp"
#include "rivals.hpp"

namespace weir::bench {

std::optional<CUmemAllocationProp> page_kind_of(const device& gpu) {
  const detail::in_context current(cuda::context(gpu));
  const buffer block = pool(gpu).allocate(4 * detail::mib, gpu.make_stream());
  CUmemGenericAllocationHandle page = 0;
  const CUresult status = DRIVER(cuMemRetainAllocationHandle)(&page, cuda::pointer(block));
  if (status == CUDA_ERROR_INVALID_VALUE || status == CUDA_ERROR_NOT_SUPPORTED) return std::nullopt;
  must(status);
  CUmemAllocationProp found{};
  must(DRIVER(cuMemGetAllocationPropertiesFromHandle)(&found, page));
  must(DRIVER(cuMemRelease)(page));
  return found;
}

void name_page_kind(const device& gpu) {
  const std::optional<CUmemAllocationProp> kind = page_kind_of(gpu);
  if (!kind) return print_remark("found: segments, and no pages");
  const detail::in_context current(cuda::context(gpu));
  std::size_t bytes = 0;
  must(DRIVER(cuMemGetAllocationGranularity)(&bytes, &*kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  const auto with = [](unsigned flag) { return flag != 0 ? "with" : "without"; };
  print_remark(
      fmt::format("found: pages from {}, {} file handles, {} fabric handles, {} RDMA",
                  detail::format_bytes(bytes),
                  with(kind->requestedHandleTypes & CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
                  with(kind->requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC),
                  with(kind->allocFlags.gpuDirectRDMACapable)));
}

}  // namespace weir::bench
