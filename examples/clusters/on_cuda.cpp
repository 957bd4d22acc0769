#include <weir/cuda.hpp>

#include "kernels.hpp"

extern const void* const seeds_fatbin;

cluster_kernels load_on_cuda(const weir::device& device) {
  const weir::cuda::program program(device, seeds_fatbin);
  const auto launcher = [&](const char* name, unsigned lanes) {
    return [program, lanes, kernel = program.kernel(name)](const weir::stream& on, auto... spans) {
      weir::cuda::launch(on, kernel, {.grid = {lanes / 256}, .block = {256}}, spans...);
    };
  };
  return {launcher("mark_seeds", sensor_pixels), launcher("gather_clusters", most_seeds)};
}
