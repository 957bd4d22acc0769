// `weir_walk_eights` of scan_runs.h for the built-in operators, which commute and work on vectors.

#ifdef WEIR_VECTOR
// With vload8 and vstore8, PoCL's scan takes three times as long.
typedef WEIR_VECTOR __attribute__((aligned(WEIR_ITEM_BYTES))) weir_unaligned;

/// Each half by itself first, since moves between the halves cost more.
WEIR_FUNCTION WEIR_VECTOR weir_scan_vector(WEIR_VECTOR v) {
  const WEIR_VECTOR pad = WEIR_PAD(v);
  v = WEIR_COMBINE((WEIR_VECTOR)(pad.s0, v.s012, pad.s4, v.s456), v);
  v = WEIR_COMBINE((WEIR_VECTOR)(pad.s01, v.s01, pad.s45, v.s45), v);
  return WEIR_COMBINE((WEIR_VECTOR)(pad.lo, v.s3333), v);
}

WEIR_FUNCTION item weir_walk_eights(__global const item* in, __global item* out, ulong eights,
                                    item running, int mode) {
  __global const weir_unaligned* const from = (__global const weir_unaligned*)in;
  __global weir_unaligned* const to = (__global weir_unaligned*)out;
  if (eights == 0) return running;
  if (mode == weir_reduce) {
    WEIR_VECTOR sums = from[0];
    for (ulong i = 1; i < eights; ++i) sums = WEIR_COMBINE(sums, from[i]);
    return combine(running, weir_scan_vector(sums).s7);
  }
  WEIR_VECTOR carry = (WEIR_VECTOR)(running);
  for (ulong i = 0; i < eights; ++i) {
    const WEIR_VECTOR own = weir_scan_vector(from[i]);
    const WEIR_VECTOR through = WEIR_COMBINE(carry, own);
    if (mode == weir_inclusive) to[i] = through;
    if (mode == weir_exclusive) to[i] = (WEIR_VECTOR)(carry.s0, through.s012, through.s3456);
    carry = WEIR_COMBINE(carry, own.s77777777);
  }
  return carry.s0;
}
#endif
