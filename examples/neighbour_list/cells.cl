// It is built after portable.h and cells.h.

__kernel void count_particles(SPAN(places), SPAN(counts), SPAN(ranks), SPAN(flags),
                              unsigned side, unsigned particles) {
  if (LANE >= particles) return;
  const unsigned cell = cell_of(ADDRESS(unsigned, places), LANE, side);
  (ADDRESS(unsigned, ranks))[LANE] = atomic_inc(ADDRESS(unsigned, counts) + cell);
  (ADDRESS(unsigned char, flags))[LANE] = is_in_the_halo(cell, side);
}

__kernel void scatter_particles(SPAN(places), SPAN(starts), SPAN(ranks), SPAN(sorted),
                                unsigned side, unsigned particles) {
  if (LANE >= particles) return;
  const unsigned start = (ADDRESS(unsigned, starts))[cell_of(ADDRESS(unsigned, places), LANE, side)];
  (ADDRESS(unsigned, sorted))[start + (ADDRESS(unsigned, ranks))[LANE]] = LANE;
}
