#include "tables.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

table sliding(int length, std::span<const short> weights) {
  const auto taps = static_cast<int>(weights.size());
  table made{{length, length, taps, 0}, std::vector<int>(length), {weights.begin(), weights.end()}};
  std::iota(made.first.begin(), made.first.end(), -taps / 2);
  return made;
}

table gaussian(int length, int radius) {
  std::vector<short> weights{static_cast<short>(128 >> 2 * radius)};
  for (int k = 1; k <= 2 * radius; ++k) {
    weights.push_back(static_cast<short>(weights.back() * (2 * radius - k + 1) / k));
  }
  return sliding(length, weights);
}

table resampling(int in_length, int out_length) {
  // Distances are in units that make the centre of every input and output a whole number.
  const int input = 2 * out_length;
  const int reach = 2 * std::max(in_length, out_length);
  const int taps = (2 * reach + input - 1) / input;
  table made{{in_length, out_length, taps, taps}, {}, {}};
  made.first.reserve(out_length);
  made.weights.reserve(static_cast<std::size_t>(out_length) * taps);
  for (int position = 0; position < out_length; ++position) {
    const int centre = (2 * position + 1) * in_length - out_length;
    const int first = (centre - reach + taps * input) / input - taps + 1;
    const auto height = [&](int tap) {
      return std::max(reach - std::abs((first + tap) * input - centre), 0);
    };
    int total = 0;
    for (int tap = 0; tap < taps; ++tap) total += height(tap);
    // Rounding the running sum makes them add up to exactly 128.
    for (int tap = 0, sum = 0, given = 0; tap < taps; ++tap) {
      sum += height(tap);
      const int due = (128 * sum + total / 2) / total;
      made.weights.push_back(static_cast<short>(due - std::exchange(given, due)));
    }
    made.first.push_back(first);
  }
  return made;
}
