};

// The kernel around select_runs.h.

kernel void weir_select(device const char* in [[buffer(0)]],
                        device const uchar* flags [[buffer(1)]], device char* out [[buffer(2)]],
                        device char* selected [[buffer(3)]],
                        device const char* counted [[buffer(4)]],
                        device ulong* partials [[buffer(5)]],
                        constant weir_thread::weir_selection& given [[buffer(6)]],
                        uint group [[threadgroup_position_in_grid]],
                        uint lane [[thread_position_in_threadgroup]]) {
  threadgroup uint masks[WEIR_LANES];
  threadgroup ulong sums[WEIR_LANES + WEIR_LANES / 16];
  weir_thread own = {group, lane};
  const weir_thread::weir_selecting job = {in, flags, out, given};
  own.weir_select_run(job, partials, counted, selected, masks, sums);
}
