// One pixel of the kernel. It uses integers only, so every device gives the same bytes. portable.h
// comes first.

// NOLINTBEGIN(modernize-*): it is C
enum { image_side = 256, taps = 5 };

/// Blends into one pixel the median of a patch of the texture. Its histograms, 3 KiB for each
/// thread, are what makes the stack large.
DEVICE void shade_pixel(unsigned pixel, GLOBAL unsigned* image, GLOBAL const unsigned* texture,
                        unsigned texture_side, unsigned layer) {
  unsigned counts[3][256];
  for (unsigned i = 0; i < 3 * 256; ++i) counts[i / 256][i % 256] = 0;

  const unsigned left = pixel % image_side * texture_side / image_side;
  const unsigned top = pixel / image_side * texture_side / image_side;
  for (unsigned tap = 0; tap < taps * taps; ++tap) {
    const unsigned x = (left + tap % taps) % texture_side;
    const unsigned y = (top + tap / taps) % texture_side;
    const unsigned texel = texture[y * texture_side + x];
    for (unsigned channel = 0; channel < 3; ++channel)
      ++counts[channel][texel >> 8 * channel & 255];
  }

  unsigned blended = 0;
  for (unsigned channel = 0; channel < 3; ++channel) {
    unsigned median = 0;
    for (unsigned seen = counts[channel][0]; seen <= taps * taps / 2;) {
      seen += counts[channel][++median];
    }
    const unsigned earlier = image[pixel] >> 8 * channel & 255;
    blended |= (earlier * layer + median) / (layer + 1) << 8 * channel;
  }
  image[pixel] = blended;
}
// NOLINTEND(modernize-*)
