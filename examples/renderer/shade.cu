#include "../portable.h"
#include "shade.h"

extern "C" __global__ void shade(unsigned* image, const unsigned* texture, unsigned texture_side,
                                 unsigned layer) {
  shade_pixel(blockIdx.x * blockDim.x + threadIdx.x, image, texture, texture_side, layer);
}
