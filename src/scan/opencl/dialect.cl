// What runs.h needs in OpenCL C.

typedef ulong weir_count;

#define WEIR_FUNCTION static inline __attribute__((always_inline))
#define WEIR_GLOBAL __global
#define WEIR_LOCAL __local
#define WEIR_BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define WEIR_GROUP get_group_id(0)
#define WEIR_LANE (unsigned)get_local_id(0)
#define WEIR_POPCOUNT(bits) popcount(bits)
#define WEIR_ALONE (WEIR_LANES == 1)

// vectors.cl lowers the alignment of a type, which OpenCL C does not allow and Clang does.
#ifndef __clang__
#undef WEIR_VECTOR
#endif
