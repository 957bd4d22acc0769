// Reduce, then scan: for devices whose work-groups may not wait for each other. Not for users.
//
// Each group owns one run of items. A first launch reduces the runs to partial results. In a
// second, each group reduces the partial results before its own and scans its run from there.
//
// This is OpenCL C, and the body of a class in SYCL and Metal. Whoever includes it defines `item`,
// `combine`, `weir_count` and the macros that start with WEIR_, and includes runs.h first.

// NOLINTBEGIN(modernize-*): it is C

enum { weir_reduce, weir_inclusive, weir_exclusive };
enum { weir_same, weir_u8, weir_i8, weir_u16, weir_i16, weir_u32, weir_i32, weir_f32 };

/// Items, or narrower numbers that stand for them.
typedef struct {
  WEIR_GLOBAL const char* bytes;
  weir_count first;
  int kind;
} weir_source;

WEIR_FUNCTION weir_source weir_items_at(WEIR_GLOBAL const item* items) {
  const weir_source made = {(WEIR_GLOBAL const char*)items, 0, weir_same};
  return made;
}

WEIR_FUNCTION weir_source weir_skip(weir_source in, weir_count items) {
  in.first += items;
  return in;
}

WEIR_FUNCTION item weir_read(weir_source in, weir_count i) {
  const weir_count at = in.first + i;
  if (WEIR_WIDENS && in.kind != weir_same) {
    if (in.kind == weir_u8) return WEIR_WIDEN(((WEIR_GLOBAL const unsigned char*)in.bytes)[at]);
    if (in.kind == weir_i8) return WEIR_WIDEN(((WEIR_GLOBAL const signed char*)in.bytes)[at]);
    if (in.kind == weir_u16) return WEIR_WIDEN(((WEIR_GLOBAL const unsigned short*)in.bytes)[at]);
    if (in.kind == weir_i16) return WEIR_WIDEN(((WEIR_GLOBAL const short*)in.bytes)[at]);
    if (in.kind == weir_u32) return WEIR_WIDEN(((WEIR_GLOBAL const unsigned*)in.bytes)[at]);
    if (in.kind == weir_i32) return WEIR_WIDEN(((WEIR_GLOBAL const int*)in.bytes)[at]);
    return WEIR_WIDEN(((WEIR_GLOBAL const float*)in.bytes)[at]);
  }
  return ((WEIR_GLOBAL const item*)in.bytes)[at];
}

/// What the items so far come to, if there were any.
typedef struct {
  item value;
  int known;
} weir_prefix;

WEIR_FUNCTION weir_prefix weir_then(weir_prefix before, item next) {
  if (before.known != 0) next = combine(before.value, next);
  before.value = next;
  before.known = 1;
  return before;
}

WEIR_FUNCTION weir_prefix weir_walk_ones(weir_source in, WEIR_GLOBAL item* out, weir_count count,
                                         weir_prefix carry, int mode) {
  for (weir_count i = 0; i < count; ++i) {
    const weir_prefix before = carry;
    carry = weir_then(before, weir_read(in, i));
    if (mode == weir_inclusive) out[i] = carry.value;
    if (mode == weir_exclusive) out[i] = before.value;
  }
  return carry;
}

/// Of each eight items, only their total is on the chain from step to step.
#ifdef WEIR_VECTOR
WEIR_FUNCTION item weir_walk_eights(WEIR_GLOBAL const item* in, WEIR_GLOBAL item* out,
                                    weir_count eights, item running, int mode);
#else
WEIR_FUNCTION item weir_walk_eights(WEIR_GLOBAL const item* in, WEIR_GLOBAL item* out,
                                    weir_count eights, item running, int mode) {
  for (weir_count i = 0; i < 8 * eights; i += 8) {
    item own[8];
    own[0] = in[i];
#pragma unroll
    for (unsigned k = 1; k < 8; ++k) own[k] = combine(own[k - 1], in[i + k]);
    if (mode == weir_inclusive) {
#pragma unroll
      for (unsigned k = 0; k < 8; ++k) out[i + k] = combine(running, own[k]);
    } else if (mode == weir_exclusive) {
      out[i] = running;
#pragma unroll
      for (unsigned k = 1; k < 8; ++k) out[i + k] = combine(running, own[k - 1]);
    }
    running = combine(running, own[7]);
  }
  return running;
}
#endif

/// For CPUs: one work-item.
WEIR_FUNCTION weir_prefix weir_walk_alone(weir_source in, WEIR_GLOBAL item* out, weir_count count,
                                          weir_prefix carry, int mode) {
  if (count == 0) return carry;
  if (WEIR_WIDENS && in.kind == weir_u8) {
    const weir_source flags = {in.bytes, in.first, weir_u8};  // so that the loop has no choice
    return weir_walk_ones(flags, out, count, carry, mode);
  }
  if (WEIR_WIDENS && in.kind != weir_same) return weir_walk_ones(in, out, count, carry, mode);
  WEIR_GLOBAL const item* const items = (WEIR_GLOBAL const item*)in.bytes + in.first;
  // One item would give a carry. Eight keep the rest aligned.
  const weir_count head = carry.known != 0 ? 0 : (count < 8 ? count : 8);
  const weir_count eights = (count - head) / 8;
  const weir_count tail = head + 8 * eights;
  carry = weir_walk_ones(weir_items_at(items), out, head, carry, mode);
  carry.value = weir_walk_eights(items + head, out + head, eights, carry.value, mode);
  return weir_walk_ones(weir_items_at(items + tail), out + tail, count - tail, carry, mode);
}

/// The lanes' results lie in rows of 16, with a gap that keeps the rows in different banks.
WEIR_FUNCTION unsigned weir_slot(unsigned lane) {
  return lane + lane / 16;
}

/// `before`, followed by the first `lanes` results. Each row has been scanned.
WEIR_FUNCTION weir_prefix weir_then_lanes(weir_prefix before, WEIR_LOCAL const item* rows,
                                          unsigned lanes) {
  if (lanes == 0) return before;
  item sum = rows[weir_slot(lanes - 1)];
  for (unsigned row = (lanes - 1) / 16; row != 0; --row) {
    sum = combine(rows[weir_slot(row * 16 - 1)], sum);
  }
  return weir_then(before, sum);
}

// A tile's first `valid` items count. Each lane stores the slots that it has loaded, so the next
// tile needs no barrier first.

WEIR_FUNCTION void weir_load_tile(WEIR_LOCAL item* tile, weir_source in, unsigned valid) {
  for (unsigned k = 0; k < WEIR_LANE_ITEMS; ++k) {
    const unsigned at = k * WEIR_LANES + WEIR_LANE;
    if (at < valid) tile[at] = weir_read(in, at);
  }
}

WEIR_FUNCTION void weir_store_tile(WEIR_GLOBAL item* out, WEIR_LOCAL const item* tile,
                                   unsigned valid) {
  for (unsigned k = 0; k < WEIR_LANE_ITEMS; ++k) {
    const unsigned at = k * WEIR_LANES + WEIR_LANE;
    if (at < valid) out[at] = tile[at];
  }
}

/// Past the end, the first item stands in: it changes no result, and the operator accepts it.
WEIR_FUNCTION item weir_reduce_lane(WEIR_LOCAL const item* tile, unsigned valid) {
  const unsigned own = WEIR_LANE * WEIR_LANE_ITEMS;
  item sum = tile[own < valid ? own : 0];
  for (unsigned k = 1; k < WEIR_LANE_ITEMS; ++k) {
    if (own + k < valid) sum = combine(sum, tile[own + k]);
  }
  return sum;
}

WEIR_FUNCTION void weir_scan_lane(WEIR_LOCAL item* tile, unsigned valid, weir_prefix running,
                                  int mode) {
  const unsigned own = WEIR_LANE * WEIR_LANE_ITEMS;
  for (unsigned k = 0; k < WEIR_LANE_ITEMS && own + k < valid; ++k) {
    const weir_prefix before = running;
    running = weir_then(before, tile[own + k]);
    if (mode == weir_inclusive) tile[own + k] = running.value;
    if (mode == weir_exclusive) tile[own + k] = before.value;
  }
}

/// For GPUs: a tile at a time goes through local memory, so that global accesses are coalesced
/// while each lane works on neighbouring items.
WEIR_FUNCTION weir_prefix weir_walk_together(weir_source in, WEIR_GLOBAL item* out,
                                             weir_count count, weir_prefix carry, int mode,
                                             WEIR_LOCAL item* tile) {
  const unsigned lane = WEIR_LANE;
  const unsigned tile_items = WEIR_LANES * WEIR_LANE_ITEMS;
  WEIR_LOCAL item* const rows = tile + tile_items;
  for (weir_count first = 0; first < count; first += tile_items) {
    const unsigned valid = count - first < tile_items ? (unsigned)(count - first) : tile_items;
    weir_load_tile(tile, weir_skip(in, first), valid);
    WEIR_BARRIER;
    rows[weir_slot(lane)] = weir_reduce_lane(tile, valid);
    WEIR_BARRIER;
    if (lane < WEIR_LANES / 16) {
      WEIR_LOCAL item* const row = rows + weir_slot(lane * 16);
      for (unsigned k = 1; k < 16; ++k) row[k] = combine(row[k - 1], row[k]);
    }
    WEIR_BARRIER;
    if (mode != weir_reduce) weir_scan_lane(tile, valid, weir_then_lanes(carry, rows, lane), mode);
    carry = weir_then_lanes(carry, rows, (valid + WEIR_LANE_ITEMS - 1) / WEIR_LANE_ITEMS);
    WEIR_BARRIER;
    if (mode != weir_reduce) weir_store_tile(out + first, tile, valid);
  }
  return carry;
}

WEIR_FUNCTION weir_prefix weir_walk(weir_source in, WEIR_GLOBAL item* out, weir_count count,
                                    weir_prefix carry, int mode, WEIR_LOCAL item* tile) {
  if (WEIR_ALONE) return weir_walk_alone(in, out, count, carry, mode);
  return weir_walk_together(in, out, count, carry, mode, tile);
}

/// One group's part of either launch. Groups past the last run do nothing.
WEIR_FUNCTION void weir_scan_run(weir_source in, WEIR_GLOBAL item* out, WEIR_GLOBAL item* partials,
                                 WEIR_GLOBAL item* total, weir_count count, unsigned groups,
                                 int mode, weir_prefix carry, WEIR_LOCAL item* tile) {
  const weir_count group = WEIR_GROUP;
  const weir_run own = weir_own_run(count, groups, WEIR_ALONE ? 64 : WEIR_LANES * WEIR_LANE_ITEMS);
  const weir_count first = own.first;
  // Nobody needs what the last run comes to.
  const weir_count items = mode == weir_reduce && first + own.items == count ? 0 : own.items;
  const weir_count earlier = mode != weir_reduce && items != 0 ? group : 0;
  carry = weir_walk(weir_items_at(partials), partials, earlier, carry, weir_reduce, tile);
  carry = weir_walk(weir_skip(in, first), out + first, items, carry, mode, tile);
  if (WEIR_LANE != 0 || (items == 0 && (group != 0 || mode == weir_reduce))) return;
  if (mode == weir_reduce) partials[group] = carry.value;
  if (mode != weir_reduce && total && first + items == count) *total = carry.value;
}

// NOLINTEND(modernize-*)
