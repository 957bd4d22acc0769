#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "../portable.h"
#include "cells.h"

/// The box grows, and its cells keep their size.
inline constexpr std::array<unsigned, 6> sides{16, 22, 23, 48, 64, 81};

inline constexpr unsigned particles = 200'000;

constexpr std::size_t cells_for(unsigned side) {
  return std::size_t{side} * side * side * 2;
}

/// Three coordinates for each particle.
std::vector<unsigned> random_places();

/// Prints a line, or throws `weir::error` unless cell `c` has just its own particles, in `sorted`
/// from `starts[c]` up to `starts[c + 1]`.
void check_cells(const std::vector<unsigned>& places, unsigned side,
                 const std::vector<unsigned>& starts, const std::vector<unsigned>& sorted,
                 std::size_t workspace_bytes);
