// A cluster is the 3 x 3 pixels around a seed: a pixel over the threshold that no neighbour beats.

/// No two seeds touch, so at most a quarter of the pixels are seeds.
enum {
  sensor_side = 1024,
  sensor_pixels = sensor_side * sensor_side,
  most_seeds = sensor_pixels / 4,
  seed_threshold = 100
};

/// Of equal neighbours, the first is the seed.
DEVICE unsigned char is_seed(GLOBAL const unsigned short* frame, int pixel) {
  const int x = pixel % sensor_side;
  const int y = pixel / sensor_side;
  if (frame[pixel] < seed_threshold) return 0;
  if (x == 0 || y == 0 || x == sensor_side - 1 || y == sensor_side - 1) return 0;
  for (int i = 0; i < 9; ++i) {
    const int other = pixel + (i / 3 - 1) * sensor_side + i % 3 - 1;
    if (frame[other] > frame[pixel] || (frame[other] == frame[pixel] && other < pixel)) return 0;
  }
  return 1;
}

/// `seeds` has the pixels of the first `*count`. A cluster is its pixel and its charge.
DEVICE void gather_cluster(GLOBAL const unsigned short* frame, GLOBAL const int* seeds,
                           GLOBAL const int* count, GLOBAL unsigned* clusters, int seed) {
  if (seed >= *count) return;
  const int pixel = seeds[seed];
  GLOBAL unsigned* const cluster = clusters + (unsigned long)seed * 2;
  cluster[0] = (unsigned)pixel;
  cluster[1] = 0;
  for (int i = 0; i < 9; ++i) cluster[1] += frame[pixel + (i / 3 - 1) * sensor_side + i % 3 - 1];
}
