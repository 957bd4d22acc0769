#include "box.hpp"

#include <algorithm>
#include <iostream>
#include <random>

#include <weir/error.hpp>

std::vector<unsigned> random_places() {
  std::vector<unsigned> places(std::size_t{3} * particles);
  std::generate(places.begin(), places.end(), std::mt19937(1));
  return places;
}

void check_cells(const std::vector<unsigned>& places, unsigned side,
                 const std::vector<unsigned>& starts, const std::vector<unsigned>& sorted,
                 std::size_t workspace_bytes) {
  std::vector<bool> seen(particles);
  bool right = starts.front() == 0 && starts.back() == particles &&
               std::is_sorted(starts.begin(), starts.end());
  for (unsigned at = 0; right && at < particles; ++at) {
    const unsigned particle = sorted[at];
    if (particle >= particles || seen[particle]) throw weir::error("a particle is lost");
    seen[particle] = true;
    const unsigned cell = cell_of(places.data(), particle, side);
    right = starts[cell] <= at && at < starts[cell + 1];
  }
  if (!right) throw weir::error("a particle is in the wrong cell");
  std::cout << cells_for(side) << " cells are right; the workspace has " << workspace_bytes
            << " bytes\n";
}
