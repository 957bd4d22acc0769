// The kernels around scan_runs.h.

// The initial value comes as bytes, since not every type may be in a kernel's argument.
typedef struct {
  ulong words[8];
} weir_any_item;

typedef struct {
  weir_any_item initial;
  ulong in_offset, out_offset, partials_offset, total_offset, count, run_items;
  int mode, has_initial;
} weir_values;

#define WEIR_ITEMS(name) (__global item*)(name + given.name##_offset)

#define WEIR_KERNEL(name)                                                                   \
  __kernel __attribute__((reqd_work_group_size(WEIR_LANES, 1, 1))) void name(               \
      __global char* in, __global char* out, __global char* partials, __global char* total, \
      weir_values given) {                                                                  \
    __local item tile[WEIR_LOCAL_ITEMS];                                                    \
    union {                                                                                 \
      weir_any_item bytes;                                                                  \
      item value;                                                                           \
    } initial = {given.initial};                                                            \
    const weir_prefix carry = {initial.value, given.has_initial};                           \
    weir_scan_run(WEIR_ITEMS(in), WEIR_ITEMS(out), WEIR_ITEMS(partials), WEIR_ITEMS(total), \
                  given.count, given.run_items, given.mode, carry, tile);                   \
  }

// One for each size of grid on a CPU: see runs.cpp.
WEIR_KERNEL(weir_scan_one_run)
WEIR_KERNEL(weir_scan_many_runs)
