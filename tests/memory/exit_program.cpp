// Leaves pools, streams and live blocks to static destruction. On `sim` and the stand-in for
// CUDA, the driver shuts down before that, and any later call aborts.

#include <cstdlib>
#include <optional>
#include <string>

#include <weir/weir.hpp>

#include "backends/sim/device.hpp"
#include "device/access.hpp"

namespace {

weir::buffer oldest;  // destroyed after everything else
weir::detail::sim_driver* driver = nullptr;

}  // namespace

int main(int argc, char** argv) try {
  thread_local const std::string with_a_destructor(100, 'x');
  static const weir::device gpu = weir::open(argc > 1 ? argv[1] : "sim");
  static const weir::stream lazy = gpu.make_stream();
  static const weir::stream eager = gpu.make_stream({.eager_fences = true});
  static weir::pool memory(gpu);
  static weir::pool pinned(gpu, {.kind = weir::memory::pinned});
  static const weir::buffer staging = pinned.allocate(100, lazy);
  static weir::buffer shared = memory.allocate(1 << 20, eager);
  shared.used_on(lazy);
  oldest = memory.allocate(1 << 20, lazy);
  static const weir::spillable_buffer spilled =
      weir::pool(gpu, {.budget = 0}).allocate_spillable(9, lazy);
  static weir::scratchpad scratch(eager);
  static weir::frame_arena arena(memory, 1 << 20, lazy);
  arena.used_on(eager);
  (void)scratch.upload(std::string("staged"));
  (void)scratch.allocate(weir::memory::host, 1);
  lazy.fill(oldest, 1);
  lazy.fill(memory.allocate(1 << 20, lazy), 2);

  if (weir::detail::backend_of(gpu) == weir::detail::backend_kind::sim) {
    driver = &weir::detail::driver_of(gpu);
    std::atexit([] { driver->shut_down(); });
  }
  return 0;
} catch (const std::exception&) {
  return 1;
}
