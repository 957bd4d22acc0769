// One pixel of each pass over a grey image. They use integers only, and round once, at the very
// end, so every device gives the bytes of a plain two-dimensional sum. portable.h comes first.

/// How an output position reads its input, along one axis.
struct axis {
  int in_size;
  int out_size;
  int taps;
  /// Between the weights of one position and the next; 0 if all have the same.
  int weight_stride;
};

DEVICE int clamped(int value, int most) {
  return value < 0 ? 0 : (value > most ? most : value);
}

DEVICE void row_pixel(int x, int y, GLOBAL short* out, GLOBAL const unsigned char* in,
                      GLOBAL const int* first, GLOBAL const short* weights, struct axis along) {
  int sum = 0;
  for (int tap = 0; tap < along.taps; ++tap) {
    sum += weights[x * along.weight_stride + tap] *
           in[y * along.in_size + clamped(first[x] + tap, along.in_size - 1)];
  }
  out[y * along.out_size + x] = (short)sum;
}

/// The weights of each axis add up to 128.
DEVICE void column_pixel(int x, int y, GLOBAL unsigned char* out, GLOBAL const short* in,
                         GLOBAL const int* first, GLOBAL const short* weights, struct axis along,
                         int width) {
  int sum = 0;
  for (int tap = 0; tap < along.taps; ++tap) {
    sum += weights[y * along.weight_stride + tap] *
           in[clamped(first[y] + tap, along.in_size - 1) * width + x];
  }
  out[y * width + x] = (unsigned char)((sum + 8192) >> 14);
}

/// Finishes a Laplacian from rows that are differentiated, and rows that are smoothed.
DEVICE void laplace_pixel(int x, int y, GLOBAL unsigned char* out, GLOBAL const short* derived,
                          GLOBAL const short* smoothed, GLOBAL const short* derive,
                          GLOBAL const short* smooth, struct axis along, int width) {
  int sum = 0;
  for (int tap = 0; tap < along.taps; ++tap) {
    const int at = clamped(y + tap - along.taps / 2, along.in_size - 1) * width + x;
    sum += smooth[tap] * derived[at] + derive[tap] * smoothed[at];
  }
  out[y * width + x] = (unsigned char)clamped(sum < 0 ? -sum : sum, 255);
}
