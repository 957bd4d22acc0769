#include "../opencl_kernels.hpp"
#include "kernels.hpp"

extern const void* const cells_source;

cell_kernels load_on_opencl(const weir::device& device) {
  const auto program = build_program(device, cells_source);
  const auto launcher = [&](const char* name) {
    return [kernel = make_kernel(program, name)](const weir::stream& on, auto... arguments) {
      launch(on, kernel, particles, arguments..., particles);
    };
  };
  return {launcher("count_particles"), launcher("scatter_particles")};
}
