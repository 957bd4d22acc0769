// Batches of images, as a decoder would leave them, and what must become of them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tables.hpp"

inline constexpr std::size_t batch_size = 16;
inline constexpr size smallest_image{64, 48};
inline constexpr size output_size{224, 224};

struct image {
  size shape;
  int blur_radius = 1;
  std::span<std::uint8_t> pixels;
  std::span<std::uint8_t> result;
};

/// Its pixels and results are in pinned memory, which is reused for each batch that it holds.
class batch {
 public:
  batch(weir::pool& pinned, const weir::stream& on, size largest);

  /// Makes images of random sizes.
  void decode(std::uint32_t seed);
  [[nodiscard]] const std::vector<image>& images() const { return images_; }

 private:
  size largest_;
  weir::buffer memory_;
  std::vector<image> images_;
};

/// The result by plain two-dimensional sums on the host.
std::vector<std::uint8_t> reference_result(const image& source);
