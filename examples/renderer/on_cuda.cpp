#include <weir/cuda.hpp>

#include "shader.hpp"

extern const void* const shade_fatbin;

shader load_on_cuda(const weir::device& device) {
  const weir::cuda::program program(device, shade_fatbin);
  CUfunc_st* const kernel = program.kernel("shade");
  weir::cuda::reserve_stacks(device, {kernel});
  return [program, kernel](const weir::stream& on, weir::span image, weir::span texture,
                           unsigned texture_side, unsigned layer) {
    weir::cuda::launch(on, kernel, {.grid = {pixels / 64}, .block = {64}}, image, texture,
                       texture_side, layer);
  };
}
