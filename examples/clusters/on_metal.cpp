#include <weir/metal.hpp>

#include "kernels.hpp"

extern const void* const seeds_metal_source;

cluster_kernels load_on_metal(const weir::device& device) {
  const auto launcher = [&](const char* name, unsigned lanes) {
    const weir::metal::kernel kernel(device, static_cast<const char*>(seeds_metal_source), name);
    return [kernel, lanes](const weir::stream& on, auto... spans) {
      weir::metal::launch(on, kernel, lanes / 256, 256, spans...);
    };
  };
  return {launcher("mark_seeds", sensor_pixels), launcher("gather_clusters", most_seeds)};
}
