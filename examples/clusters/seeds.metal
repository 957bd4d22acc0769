// It is built after portable.h and seeds.h, for threadgroups of 256.

kernel void mark_seeds(device const ushort* frame [[buffer(0)]], device uchar* flags [[buffer(1)]],
                       uint group [[threadgroup_position_in_grid]],
                       uint lane [[thread_position_in_threadgroup]]) {
  flags[group * 256 + lane] = is_seed(frame, group * 256 + lane);
}

kernel void gather_clusters(device const ushort* frame [[buffer(0)]],
                            device const int* seeds [[buffer(1)]],
                            device const int* count [[buffer(2)]],
                            device uint* clusters [[buffer(3)]],
                            uint group [[threadgroup_position_in_grid]],
                            uint lane [[thread_position_in_threadgroup]]) {
  gather_cluster(frame, seeds, count, clusters, group * 256 + lane);
}
