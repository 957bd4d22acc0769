#include "batch.hpp"

#include <algorithm>
#include <cstdlib>
#include <random>

namespace {

struct plane {
  size shape;
  std::vector<std::uint8_t> pixels;

  /// The border repeats.
  [[nodiscard]] int at(int x, int y) const {
    return pixels[std::clamp(y, 0, shape.height - 1) * shape.width +
                  std::clamp(x, 0, shape.width - 1)];
  }
};

template <class Pixel>
plane painted(size shape, Pixel pixel) {
  plane made{shape, {}};
  for (int y = 0; y < shape.height; ++y) {
    for (int x = 0; x < shape.width; ++x) made.pixels.push_back(pixel(x, y));
  }
  return made;
}

plane filtered(const plane& in, const table& across, const table& down) {
  return painted({across.along.out_size, down.along.out_size}, [&](int x, int y) {
    int sum = 0;
    for (int j = 0; j < down.along.taps; ++j) {
      for (int i = 0; i < across.along.taps; ++i) {
        sum += across.weights[x * across.along.weight_stride + i] *
               down.weights[y * down.along.weight_stride + j] *
               in.at(across.first[x] + i, down.first[y] + j);
      }
    }
    return (sum + 128 * 128 / 2) / (128 * 128);
  });
}

plane laplacian(const plane& in) {
  return painted(in.shape, [&](int x, int y) {
    int sum = 0;
    for (int j = 0; j < 5; ++j) {
      for (int i = 0; i < 5; ++i) {
        sum += (second_derivative[i] * smoothing[j] + smoothing[i] * second_derivative[j]) *
               in.at(x + i - 2, y + j - 2);
      }
    }
    return std::min(std::abs(sum), 255);
  });
}

}  // namespace

batch::batch(weir::pool& pinned, const weir::stream& on, size largest)
    : largest_(largest),
      memory_(pinned.allocate(batch_size * (largest_.pixels() + output_size.pixels()), on)) {}

void batch::decode(std::uint32_t seed) {
  std::minstd_rand random(seed + 1);
  const auto between = [&](int least, int most) {
    return least + static_cast<int>(random() % (most - least + 1));
  };
  std::span left = weir::span(memory_).as<std::uint8_t>();
  const auto take = [&](size shape) {
    return std::exchange(left, left.subspan(shape.pixels())).first(shape.pixels());
  };
  images_.clear();
  while (images_.size() < batch_size) {
    const size shape{between(smallest_image.width, largest_.width),
                     between(smallest_image.height, largest_.height)};
    const image& added =
        images_.emplace_back(image{shape, between(1, 3), take(shape), take(output_size)});
    const int tile = between(3, 6);
    auto pixel = added.pixels.begin();
    for (int y = 0; y < shape.height; ++y) {
      for (int x = 0; x < shape.width; ++x)
        *pixel++ = ((x >> tile) ^ (y >> tile)) % 8 * 30 + (x * y >> 6) % 32;
    }
  }
}

std::vector<std::uint8_t> reference_result(const image& source) {
  const auto [width, height] = source.shape;
  const plane blurred =
      filtered({source.shape, {source.pixels.begin(), source.pixels.end()}},
               gaussian(width, source.blur_radius), gaussian(height, source.blur_radius));
  return filtered(laplacian(blurred), resampling(width, output_size.width),
                  resampling(height, output_size.height))
      .pixels;
}
