#include "../opencl_kernels.hpp"
#include "kernels.hpp"

extern const void* const seeds_source;

cluster_kernels load_on_opencl(const weir::device& device) {
  const auto program = build_program(device, seeds_source);
  const auto launcher = [&](const char* name, unsigned lanes) {
    return [lanes, kernel = make_kernel(program, name)](const weir::stream& on, auto... spans) {
      launch(on, kernel, lanes, spans...);
    };
  };
  return {launcher("mark_seeds", sensor_pixels), launcher("gather_clusters", most_seeds)};
}
