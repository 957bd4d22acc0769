#include "backends/cuda/page_source.hpp"

#include "core/log.hpp"
#include "device/backend.hpp"

namespace weir::detail {
namespace {

/// An older driver refuses to be asked.
bool claims(cu::ordinal gpu, int attribute) {
  int value = 0;
  return cuda_api().cuDeviceGetAttribute(&value, attribute, gpu) == cu::success && value != 0;
}

std::vector<cu::page_properties> kinds_of_page(cu::ordinal gpu) {
  std::vector<int> handles{0};
  if (claims(gpu, cu::exports_to_files)) handles.push_back(cu::file_handle);
  if (claims(gpu, cu::exports_to_fabric)) handles.push_back(handles.back() | cu::fabric_handle);
  std::vector<cu::page_properties> kinds;
  for (int rdma = claims(gpu, cu::has_rdma_pages) ? 1 : 0; rdma >= 0; --rdma) {
    for (auto each = handles.rbegin(); each != handles.rend(); ++each) {
      kinds.push_back({.shareable_as = *each,
                       .location = {.id = gpu},
                       .for_rdma = static_cast<unsigned char>(rdma)});
    }
  }
  return kinds;
}

cu::status try_out(const cu::page_properties& kind, std::size_t bytes) {
  const cuda_driver& api = cuda_api();
  cu::address start = 0;
  cu::page_handle page = 0;
  cu::status status = api.cuMemAddressReserve(&start, bytes, bytes, 0, 0);
  if (status != cu::success) return status;
  status = api.cuMemCreate(&page, bytes, &kind, 0);
  if (status == cu::success) {
    status = api.cuMemMap(start, bytes, 0, page, 0);
    if (status == cu::success) {
      const cu::page_access own{.location = kind.location};
      status = api.cuMemSetAccess(start, bytes, &own, 1);
      api.cuMemUnmap(start, bytes);
    }
    api.cuMemRelease(page);
  }
  api.cuMemAddressFree(start, bytes);
  return status;
}

}  // namespace

cuda_page_source::cuda_page_source(cu::ordinal gpu, const cuda_context& context) {
  if (context.api().attribute(gpu, cu::has_virtual_memory) == 0) return;
  kinds_ = kinds_of_page(gpu);
  const beside_captures scope(context);
  cu::status status = cuda_api().cuMemGetAllocationGranularity(&smallest_bytes_, &kinds_.back(),
                                                               cu::least_granularity);
  if (status == cu::success) status = choose_kind();
  if (status == cu::success || is_a_lack_of_memory(status)) return;
  smallest_bytes_ = 0;
  log(log_level::warning, [&] {
    return "cuda:" + std::to_string(gpu) + " has no pages that work, so its pools take segments (" +
           cuda_api().describe(status, "a trial") + ")";
  });
}

cu::status cuda_page_source::choose_kind() {
  cu::status status = cu::success;
  for (std::size_t kind = 0; kind < kinds_.size(); ++kind) {
    status = try_out(kinds_[kind], smallest_bytes_);
    if (status != cu::success) continue;
    kind_ = kind;
    is_proven_ = true;
    break;
  }
  return status;
}

std::optional<cu::page_handle> cuda_page_source::create(std::size_t bytes) {
  if (!is_proven_) {
    const cu::status trial = choose_kind();
    if (is_a_lack_of_memory(trial)) return std::nullopt;
    cuda_api().check(trial, "a trial of each kind of page");
  }
  cu::page_handle made = 0;
  ++page_calls;
  const cu::status status = cuda_api().cuMemCreate(&made, bytes, &kinds_[kind_], 0);
  return cuda_api().got_memory(status, "cuMemCreate") ? std::optional(made) : std::nullopt;
}

}  // namespace weir::detail
