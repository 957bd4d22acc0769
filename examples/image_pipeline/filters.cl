// It is built after portable.h and filters.h.

__kernel void filter_rows(SPAN(out), SPAN(in), SPAN(first), SPAN(weights), struct axis along) {
  if (get_global_id(0) >= along.out_size) return;
  row_pixel(get_global_id(0), get_global_id(1), ADDRESS(short, out), ADDRESS(uchar, in),
            ADDRESS(int, first), ADDRESS(short, weights), along);
}

__kernel void filter_columns(SPAN(out), SPAN(in), SPAN(first), SPAN(weights), struct axis along,
                             int width) {
  if (get_global_id(0) >= width) return;
  column_pixel(get_global_id(0), get_global_id(1), ADDRESS(uchar, out), ADDRESS(short, in),
               ADDRESS(int, first), ADDRESS(short, weights), along, width);
}

__kernel void laplace_columns(SPAN(out), SPAN(derived), SPAN(smoothed), SPAN(derive), SPAN(smooth),
                              struct axis along, int width) {
  if (get_global_id(0) >= width) return;
  laplace_pixel(get_global_id(0), get_global_id(1), ADDRESS(uchar, out), ADDRESS(short, derived),
                ADDRESS(short, smoothed), ADDRESS(short, derive), ADDRESS(short, smooth), along,
                width);
}
