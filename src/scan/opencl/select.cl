// The kernels around select_runs.h.

typedef struct {
  weir_selection selection;
  ulong in, flags, out, selected, counted, partials;
} weir_values;

#define WEIR_KERNEL(name)                                                                        \
  __kernel __attribute__((reqd_work_group_size(WEIR_LANES, 1, 1))) void name(                    \
      __global char* in, __global uchar* flags, __global char* out, __global char* selected,     \
      __global char* counted, __global char* partials, weir_values given) {                      \
    __local uint masks[WEIR_LANES];                                                              \
    __local ulong sums[WEIR_LANES + WEIR_LANES / 16];                                            \
    const weir_selecting job = {in + given.in, flags + given.flags, out + given.out,             \
                                given.selection};                                                \
    weir_select_run(job, (__global ulong*)(partials + given.partials), counted + given.counted,  \
                    selected + given.selected, masks, sums);                                     \
  }

// One for each size of grid on a CPU: see runs.cpp.
WEIR_KERNEL(weir_select_one_run)
WEIR_KERNEL(weir_select_many_runs)
