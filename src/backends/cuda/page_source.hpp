#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "backends/cuda/api.hpp"

namespace weir::detail {

/// Makes one GPU's pages as useful as `cudaMalloc`'s memory is: they can be exported and registered
/// for RDMA, wherever the device and the system allow that.
///
/// A device may claim what the system then forbids, and may say so only when access is set. So each
/// kind is tried out with a page that is made, mapped and granted, from the most capable on.
class cuda_page_source {
 public:
  cuda_page_source(cu::ordinal gpu, const cuda_context& context);

  /// 0 if no kind of page works, as on HIP.
  [[nodiscard]] std::size_t smallest_bytes() const { return smallest_bytes_; }
  [[nodiscard]] bool can_export() const {
    return smallest_bytes_ != 0 && (kinds_[kind_].shareable_as & cu::file_handle) != 0;
  }

  /// It needs the context to be current, and gives nothing if the driver has no memory.
  std::optional<cu::page_handle> create(std::size_t bytes);

 private:
  /// Gives the failure of the plainest kind, unless one works.
  cu::status choose_kind();

  std::size_t smallest_bytes_ = 0;
  std::vector<cu::page_properties> kinds_;
  std::atomic<std::size_t> kind_{0};
  std::atomic<bool> is_proven_{false};  // not while the card has been too full to try
};

/// Under WSL2, a card that is nearly full may answer `cuMemSetAccess` with "not ready".
inline bool is_a_lack_of_memory(cu::status status) {
  return status == cu::no_memory || status == cu::not_ready;
}

}  // namespace weir::detail
