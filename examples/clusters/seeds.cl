// It is built after portable.h and seeds.h.

__kernel void mark_seeds(SPAN(frame), SPAN(flags)) {
  (ADDRESS(unsigned char, flags))[LANE] = is_seed(ADDRESS(unsigned short, frame), LANE);
}

__kernel void gather_clusters(SPAN(frame), SPAN(seeds), SPAN(count), SPAN(clusters)) {
  gather_cluster(ADDRESS(unsigned short, frame), ADDRESS(int, seeds), ADDRESS(int, count),
                 ADDRESS(unsigned, clusters), LANE);
}
