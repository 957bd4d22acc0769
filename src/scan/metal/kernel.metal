};

// The kernel around scan_runs.h.

static_assert(sizeof(item) == WEIR_ITEM_BYTES, "item must have the size of the host's type");

struct weir_values {
  ulong count;
  int groups;
  int mode;
  int has_initial;
  int has_total;
  int input;
  int counted_bytes;
};

kernel void weir_scan(device const char* in [[buffer(0)]], device item* out [[buffer(1)]],
                      device item* partials [[buffer(2)]], device item* total [[buffer(3)]],
                      constant weir_values& given [[buffer(4)]],
                      constant item& initial [[buffer(5)]],
                      device const char* counted [[buffer(6)]],
                      uint group [[threadgroup_position_in_grid]],
                      uint lane [[thread_position_in_threadgroup]]) {
  threadgroup item tile[WEIR_LOCAL_ITEMS];
  weir_thread own = {group, lane};
  weir_thread::weir_prefix carry;
  carry.value = initial;
  carry.known = given.has_initial;
  if (given.has_total == 0) total = nullptr;
  const weir_thread::weir_source source = {in, 0, given.input};
  own.weir_scan_run(source, out, partials, total,
                    own.weir_true_count(given.count, counted, given.counted_bytes), given.groups,
                    given.mode, carry, tile);
}
