// It is built after portable.h and shade.h.

__kernel void shade(SPAN(image), SPAN(texture), unsigned texture_side, unsigned layer) {
  shade_pixel(LANE, ADDRESS(unsigned, image), ADDRESS(unsigned, texture), texture_side,
              layer);
}
