#include "kernels.hpp"

cell_kernels load_on_cpu() {
  const auto words = [](weir::span memory) { return memory.as<unsigned>().data(); };
  const auto count = [=](const weir::stream& on, weir::span places, weir::span counts,
                         weir::span ranks, weir::span flags, unsigned side) {
    weir::cpu::launch(on, [side, places = words(places), counts = words(counts),
                           ranks = words(ranks), flags = flags.as<unsigned char>()] {
      for (unsigned i = 0; i < particles; ++i) {
        const unsigned cell = cell_of(places, i, side);
        ranks[i] = counts[cell]++;
        flags[i] = is_in_the_halo(cell, side);
      }
    });
  };
  const auto scatter = [=](const weir::stream& on, weir::span places, weir::span starts,
                           weir::span ranks, weir::span sorted, unsigned side) {
    weir::cpu::launch(on, [side, places = words(places), starts = words(starts),
                           ranks = words(ranks), sorted = words(sorted)] {
      for (unsigned i = 0; i < particles; ++i) {
        sorted[starts[cell_of(places, i, side)] + ranks[i]] = i;
      }
    });
  };
  return {count, scatter};
}
