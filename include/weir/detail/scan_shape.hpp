// How scans on GPUs are cut into tiles, for the kernels and the host alike. Not for users.
#pragma once

#include <cstddef>

#if defined(__CUDACC__)
#define WEIR_ANYWHERE __host__ __device__
#else
#define WEIR_ANYWHERE
#endif

namespace weir::detail {

/// The mode of a launch of scan_runs.h or cuda_scan.cuh.
enum scan_mode : int { reduce_mode, inclusive_mode, exclusive_mode };

/// What a sum's input is made of. scan_runs.h has the same list.
enum scan_input : int {
  same_input,
  u8_input,
  i8_input,
  u16_input,
  i16_input,
  u32_input,
  i32_input,
  f32_input,
};

constexpr std::size_t input_bytes(scan_input input, std::size_t item_bytes) {
  if (input == same_input) return item_bytes;
  if (input <= i8_input) return 1;
  return input <= i16_input ? 2 : 4;
}

/// For each lane of scan_runs.h. It is odd, so that lanes use different banks of local memory.
constexpr unsigned run_lane_items(std::size_t item_bytes) {
  if (item_bytes <= 4) return 15;
  if (item_bytes <= 8) return 7;
  return item_bytes <= 16 ? 3 : 1;
}

/// The local memory of one group of scan_runs.h, in items.
constexpr std::size_t run_local_items(std::size_t item_bytes, unsigned lanes) {
  return lanes == 1 ? 1 : lanes * (run_lane_items(item_bytes) + 1) + lanes / 16;
}

struct run_launch {
  std::size_t groups;
  scan_mode mode;
  bool has_initial;
};

enum class kernel_shape {
  by_device,
  for_gpus,  ///< So that it can be tested and measured on a CPU driver.
};

struct cuda_scan_values {
  unsigned long long count;
  unsigned item_bytes;
  unsigned counted_bytes;
  scan_mode mode;
  scan_input input;
  int has_initial;
};

/// On CUDA a lane holds `rows` packs of neighbouring items, 128 bytes at most, in its registers.
struct cuda_tile {
  static constexpr unsigned lanes = 256;
  unsigned pack_items;
  unsigned rows;
  unsigned words;  ///< Of 32 bits, in an item.

  WEIR_ANYWHERE constexpr explicit cuda_tile(unsigned item_bytes)
      : pack_items(16 % item_bytes != 0 ? 1 : 16 / (item_bytes < 4 ? 4 : item_bytes)),
        rows(item_bytes <= 16 ? 8 : 128 / item_bytes),
        words((item_bytes + 3) / 4) {}

  [[nodiscard]] WEIR_ANYWHERE constexpr unsigned items() const { return lanes * rows * pack_items; }
};

}  // namespace weir::detail
