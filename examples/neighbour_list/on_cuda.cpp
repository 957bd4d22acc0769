#include <weir/cuda.hpp>

#include "kernels.hpp"

extern const void* const cells_fatbin;

cell_kernels load_on_cuda(const weir::device& device) {
  const weir::cuda::program program(device, cells_fatbin);
  const auto launcher = [&](const char* name) {
    return [program, kernel = program.kernel(name)](const weir::stream& on, auto... arguments) {
      weir::cuda::launch(on, kernel, {.grid = {(particles + 255) / 256}, .block = {256}},
                         arguments..., particles);
    };
  };
  return {launcher("count_particles"), launcher("scatter_particles")};
}
