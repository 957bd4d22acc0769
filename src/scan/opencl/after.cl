// The kernels. scan_runs.h comes before this.

// The initial value comes as bytes, since not every type may be a kernel's argument.
typedef struct {
  ulong words[8];
} weir_any_item;

#define WEIR_SPAN(name) __global char *name, ulong name##_offset
#define WEIR_ITEMS(name) (__global item*)(name + name##_offset)

#define WEIR_KERNEL(name)                                                                       \
  __kernel __attribute__((reqd_work_group_size(WEIR_LANES, 1, 1))) void name(                   \
      WEIR_SPAN(in), WEIR_SPAN(out), WEIR_SPAN(partials), WEIR_SPAN(total), ulong count,        \
      ulong run_items, int mode, int has_initial, weir_any_item initial) {                      \
    __local item tile[WEIR_LOCAL_ITEMS];                                                        \
    union {                                                                                     \
      weir_any_item bytes;                                                                      \
      item value;                                                                               \
    } given;                                                                                    \
    given.bytes = initial;                                                                      \
    weir_prefix carry;                                                                          \
    carry.value = given.value;                                                                  \
    carry.known = has_initial;                                                                  \
    weir_scan_run(WEIR_ITEMS(in), WEIR_ITEMS(out), WEIR_ITEMS(partials), WEIR_ITEMS(total),     \
                  count, run_items, mode, carry, tile);                                         \
  }

// One for each size of grid: PoCL 3.1 can abort when a kernel runs on several queues at once and its
// grid is wider than any before.
WEIR_KERNEL(weir_scan_one_run)
WEIR_KERNEL(weir_scan_many_runs)
