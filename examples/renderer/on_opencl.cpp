#include "../opencl_kernels.hpp"
#include "shader.hpp"

extern const void* const shade_source;

shader load_on_opencl(const weir::device& device) {
  const opencl_kernel kernel = make_kernel(build_program(device, shade_source), "shade");
  weir::opencl::reserve_stacks(device, {kernel.get()});
  return
      [kernel](const weir::stream& on, weir::span image, weir::span texture, unsigned texture_side,
               unsigned layer) { launch(on, kernel, pixels, image, texture, texture_side, layer); };
}
