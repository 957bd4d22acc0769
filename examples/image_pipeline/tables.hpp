// The weights of the filters, which the host works out.
#pragma once

#include <array>
#include <vector>

#include "passes.hpp"

struct size {
  int width = 0;
  int height = 0;

  [[nodiscard]] std::size_t pixels() const { return static_cast<std::size_t>(width) * height; }
};

/// For each output position along one axis: the first input that it reads, and its weights.
struct table {
  axis along{};
  std::vector<int> first;
  std::vector<short> weights;
};

inline constexpr std::array<short, 5> second_derivative{1, 0, -2, 0, 1};
inline constexpr std::array<short, 5> smoothing{1, 4, 6, 4, 1};

/// The same weights around every position.
table sliding(int length, std::span<const short> weights);
/// Binomial weights, the Gaussian of integers. The radius is 1 to 3.
table gaussian(int length, int radius);
/// A triangle, which is widened when shrinking so that no input is skipped.
table resampling(int in_length, int out_length);
