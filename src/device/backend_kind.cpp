#include "device/backend_kind.hpp"

#include <array>

#include <weir/error.hpp>

#include "core/fork.hpp"
#include "os/process_exit.hpp"

namespace weir::detail {
namespace {

/// The generation of the process that first used the driver, or 0.
std::atomic<std::uint32_t>& started_in(backend_kind backend) {
  static std::array<std::atomic<std::uint32_t>, static_cast<std::size_t>(backend_kind::sycl) + 1>
      all{};
  return all[static_cast<std::size_t>(backend)];
}

bool is_inherited(backend_kind backend) {
  const std::uint32_t start = started_in(backend);
  return start != 0 && start != process_generation();
}

}  // namespace

void use_driver(backend_kind backend) {
  if (backend == backend_kind::cpu || backend == backend_kind::sim) return;
  if (started_in(backend) == 0) started_in(backend) = process_generation();
  if (!is_inherited(backend)) return;
  throw error(
      "this process was forked after its parent had started the device's driver, which does not "
      "work in a child; fork before opening or listing devices, or spawn a new process");
}

bool driver_is_gone(backend_kind backend) noexcept {
  return process_is_exiting() || is_inherited(backend);
}

}  // namespace weir::detail
