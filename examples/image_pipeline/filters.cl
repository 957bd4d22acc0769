// It is built after portable.h and filters.h. A work-item does one strip, and a whole one is called
// apart so that its count is a constant.

#define ONE_STRIP(pass, width, height, ...) \
  const int strips = (width + strip - 1) / strip; \
  const int x = LANE % strips * strip; \
  const int y = LANE / strips; \
  if (y >= height) return; \
  if (width - x >= strip) pass(x, y, strip, __VA_ARGS__); \
  else pass(x, y, width - x, __VA_ARGS__)

__kernel void filter_rows(SPAN(out), SPAN(in), SPAN(first), SPAN(weights), struct axis along,
                          int height) {
  ONE_STRIP(row_strip, along.out_size, height, ADDRESS(short, out), ADDRESS(uchar, in),
            ADDRESS(int, first), ADDRESS(short, weights), along);
}

__kernel void filter_columns(SPAN(out), SPAN(in), SPAN(first), SPAN(weights), struct axis along,
                             int width) {
  ONE_STRIP(column_strip, width, along.out_size, ADDRESS(uchar, out), ADDRESS(short, in),
            ADDRESS(int, first), ADDRESS(short, weights), along, width);
}

__kernel void laplace_columns(SPAN(out), SPAN(derived), SPAN(smoothed), SPAN(derive), SPAN(smooth),
                              struct axis along, int width) {
  ONE_STRIP(laplace_strip, width, along.out_size, ADDRESS(uchar, out), ADDRESS(short, derived),
            ADDRESS(short, smoothed), ADDRESS(short, derive), ADDRESS(short, smooth), along, width);
}
