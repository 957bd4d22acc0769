#pragma once

#include <cstddef>
#include <memory>

#include "device/backend.hpp"
#include "os/host_pages.hpp"

namespace weir::detail {

/// Host memory that no driver has a part in: `memory::host`, and what `cpu` takes from `malloc`.
class host_region final : public region {
 public:
  /// Null if there is no memory.
  static std::unique_ptr<region> make(std::shared_ptr<device_state> device,
                                      const segment_request& wanted);

  /// Throws `weir::invalid_argument` if a command is about to work on one.
  static void refuse(const region& base);

  host_region(std::shared_ptr<device_state> device, std::unique_ptr<host_pager> pages)
      : region(std::move(device), pages->start()), pages_(std::move(pages)) {}

  [[nodiscard]] pager* paging() const override { return pages_.get(); }

 private:
  std::unique_ptr<host_pager> pages_;
};

}  // namespace weir::detail
