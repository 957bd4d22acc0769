// It is built after portable.h and shade.h.

__kernel void shade(SPAN(image), SPAN(texture), unsigned texture_side, unsigned layer) {
  shade_pixel(get_global_id(0), ADDRESS(unsigned, image), ADDRESS(unsigned, texture), texture_side,
              layer);
}
