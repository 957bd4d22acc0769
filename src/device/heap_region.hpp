#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <typeinfo>

#include <weir/error.hpp>

#include "core/process_exit.hpp"
#include "core/sizes.hpp"
#include "device/backend.hpp"

namespace weir::detail {

/// `memory::host` for a back end whose driver has no part in it.
class heap_region final : public region {
 public:
  /// Null if there is no memory.
  static std::unique_ptr<region> make(std::shared_ptr<device_state> device, std::size_t bytes,
                                      std::size_t alignment) {
    void* const start = std::aligned_alloc(alignment, round_up(bytes, alignment));
    if (start == nullptr) return nullptr;
    return std::make_unique<heap_region>(std::move(device), static_cast<std::byte*>(start));
  }

  /// Throws `weir::invalid_argument` if a command is about to work on one.
  static void refuse(const region& base) {
    if (typeid(base) != typeid(heap_region)) return;
    throw invalid_argument(base.device().info().name +
                           " cannot work on host memory; use it as the host's side of a copy");
  }

  using region::region;

  ~heap_region() override {
    // A copy may still be reading it.
    if (process_is_exiting()) {
      keep_until_exit({std::shared_ptr<void>(), host()});
    } else {
      std::free(host());
    }
  }
};

}  // namespace weir::detail
