// The kernels around scan_runs.h.

typedef char item_must_have_the_size_of_the_hosts_type[sizeof(item) == WEIR_ITEM_BYTES ? 1 : -1];

// The initial value comes as bytes, since not every type may be in a kernel's argument.
typedef struct {
  ulong words[8];
} weir_any_item;

typedef struct {
  weir_any_item initial;
  ulong in_offset, out_offset, partials_offset, total_offset, counted_offset, count;
  int groups, mode, has_initial, input, counted_bytes, unused;
} weir_values;

#define WEIR_ITEMS(name) (__global item*)(name + given.name##_offset)

#define WEIR_KERNEL(name)                                                                   \
  __kernel __attribute__((reqd_work_group_size(WEIR_LANES, 1, 1))) void name(               \
      __global char* in, __global char* out, __global char* partials, __global char* total, \
      __global char* counted, weir_values given) {                                          \
    __local item tile[WEIR_LOCAL_ITEMS];                                                    \
    union {                                                                                 \
      weir_any_item bytes;                                                                  \
      item value;                                                                           \
    } initial = {given.initial};                                                            \
    const weir_prefix carry = {initial.value, given.has_initial};                           \
    const weir_source source = {in + given.in_offset, 0, given.input};                      \
    const weir_count count =                                                                \
        weir_true_count(given.count, counted + given.counted_offset, given.counted_bytes);  \
    weir_scan_run(source, WEIR_ITEMS(out), WEIR_ITEMS(partials), WEIR_ITEMS(total), count,  \
                  given.groups, given.mode, carry, tile);                                   \
  }

// One for each size of grid on a CPU: see runs.cpp.
WEIR_KERNEL(weir_scan_one_run)
WEIR_KERNEL(weir_scan_many_runs)
