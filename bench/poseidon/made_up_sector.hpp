#pragma once

#include <fcntl.h>

#include <array>
#include <bit>
#include <filesystem>
#include <random>
#include <vector>

#include <fmt/core.h>

#include "core/sizes.hpp"
#include "sector/build.hpp"
#include "sector/file.hpp"

namespace weir::bench {

inline constexpr std::size_t layers = 11;

inline std::vector<poseidon::node> random_labels(std::size_t count) {
  static std::mt19937_64 random(1);
  std::vector<poseidon::node> labels(count);
  for (poseidon::node& each : labels) {
    each = std::bit_cast<poseidon::node>(std::array{random(), random(), random(), random() >> 2});
  }
  return labels;
}

/// In a temporary folder. `bytes` is a multiple of 8 MiB.
struct made_up_sector {
  explicit made_up_sector(std::size_t bytes)
      : job{{bytes, layers}, folder, folder / "replica", folder / "data"} {
    create_directory(folder);
    const std::vector<poseidon::node> labels =
        random_labels(8 * detail::mib / sizeof(poseidon::node) + layers);
    for (std::size_t i = 0; i <= layers; ++i) {
      const detail::file out(i < layers ? folder / detail::sector_layout::layer_name(i) : *job.data,
                             O_WRONLY | O_CREAT);
      for (std::size_t at = 0; at < bytes; at += 8 * detail::mib) {
        out.write(std::span(labels).subspan(i, labels.size() - layers),
                  at / sizeof(poseidon::node));
      }
    }
  }
  made_up_sector(const made_up_sector&) = delete;
  made_up_sector& operator=(const made_up_sector&) = delete;

  ~made_up_sector() {
    std::error_code ignored;
    remove_all(folder, ignored);
  }

  std::filesystem::path folder =
      std::filesystem::temp_directory_path() / fmt::format("weir-bench-{}", std::random_device()());
  detail::sector_job job;
};

}  // namespace weir::bench
