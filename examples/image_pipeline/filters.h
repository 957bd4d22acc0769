// Each pass over a grey image, for `count` pixels of a row from (x, y) on. They use integers only
// and round once, at the very end, so every device gives the bytes of a plain two-dimensional sum.
// portable.h comes first.

// NOLINTBEGIN(modernize-*,bugprone-implicit-widening-*,bugprone-narrowing-conversions): it is C
/// The largest count. A CPU needs many pixels for its vector units; a CUDA thread does one.
enum { strip = 32 };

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

DEVICE void row_strip(int x, int y, int count, GLOBAL short* out, GLOBAL const unsigned char* in,
                      GLOBAL const int* first, GLOBAL const short* weights, struct axis along) {
  GLOBAL const unsigned char* row = in + y * along.in_size;
  const int start = first[x];
  short sums[strip] = {0};
  if (along.weight_stride == 0 && start >= 0 && start + count + along.taps - 1 <= along.in_size) {
    for (int tap = 0; tap < along.taps; ++tap) {
      for (int i = 0; i < count; ++i) sums[i] += weights[tap] * row[start + tap + i];
    }
  } else {
    for (int i = 0; i < count; ++i) {
      GLOBAL const short* own = weights + (x + i) * along.weight_stride;
      const long from = first[x + i];
      int sum = 0;
      if (from >= 0 && from + along.taps <= along.in_size) {
        for (long tap = 0; tap < along.taps; ++tap) sum += own[tap] * row[from + tap];
      } else {
        for (int tap = 0; tap < along.taps; ++tap) {
          sum += own[tap] * row[clamped((int)from + tap, along.in_size - 1)];
        }
      }
      sums[i] = (short)sum;
    }
  }
  for (int i = 0; i < count; ++i) out[y * along.out_size + x + i] = sums[i];
}

/// The weights of each axis add up to 128.
DEVICE void column_strip(int x, int y, int count, GLOBAL unsigned char* out, GLOBAL const short* in,
                         GLOBAL const int* first, GLOBAL const short* weights, struct axis along,
                         int width) {
  int sums[strip] = {0};
  for (int tap = 0; tap < along.taps; ++tap) {
    GLOBAL const short* from = in + clamped(first[y] + tap, along.in_size - 1) * width + x;
    const int weight = weights[y * along.weight_stride + tap];
    for (int i = 0; i < count; ++i) sums[i] += weight * from[i];
  }
  for (int i = 0; i < count; ++i) out[y * width + x + i] = (unsigned char)((sums[i] + 8192) >> 14);
}

/// Finishes a Laplacian from rows that are differentiated, and rows that are smoothed.
DEVICE void laplace_strip(int x, int y, int count, GLOBAL unsigned char* out,
                          GLOBAL const short* derived, GLOBAL const short* smoothed,
                          GLOBAL const short* derive, GLOBAL const short* smooth, struct axis along,
                          int width) {
  short sums[strip] = {0};
  for (int tap = 0; tap < along.taps; ++tap) {
    const long at = clamped(y + tap - along.taps / 2, along.in_size - 1) * width + x;
    for (int i = 0; i < count; ++i) {
      sums[i] += smooth[tap] * derived[at + i] + derive[tap] * smoothed[at + i];
    }
  }
  for (int i = 0; i < count; ++i) {
    out[y * width + x + i] = (unsigned char)clamped(sums[i] < 0 ? -sums[i] : sums[i], 255);
  }
}
// NOLINTEND(modernize-*,bugprone-implicit-widening-*,bugprone-narrowing-conversions)
