// What runs.h needs in Metal.

typedef ulong weir_count;

#define WEIR_FUNCTION inline
#define WEIR_GLOBAL device
#define WEIR_LOCAL threadgroup
#define WEIR_BARRIER threadgroup_barrier(mem_flags::mem_threadgroup)
#define WEIR_GROUP own_group
#define WEIR_LANE own_lane
#define WEIR_POPCOUNT(bits) popcount(bits)
#define WEIR_ALONE (WEIR_LANES == 1)

// A thread learns its place only from a kernel's arguments. The kernel's file ends this class.
struct weir_thread {
  uint own_group;
  uint own_lane;

