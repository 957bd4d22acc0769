// The kernels around steps.h. The grid may be of any size.

#define WEIR_SPAN(name) __global char *name, ulong name##_offset
#define WEIR_WORDS(name) ((__global uint*)(name + name##_offset))

__kernel void weir_poseidon_hash(WEIR_SPAN(steps), WEIR_SPAN(in), WEIR_SPAN(out), WEIR_SPAN(fault),
                                 ulong count, uint arity, ulong hash_stride, ulong input_stride) {
  element own[slot_count];
  __local limb shared[WEIR_GROUP_LANES * WEIR_SHARED_SLOTS * limbs + 1];  // it may not be empty
  const slot_file slots = {own, shared + shared_offset(get_local_id(0), WEIR_SHARED_SLOTS),
                           WEIR_SHARED_SLOTS};
  for (ulong i = get_global_id(0) * ways; i < count; i += get_global_size(0) * ways) {
    if (hash_nodes(slots, WEIR_WORDS(steps), WEIR_WORDS(in), WEIR_WORDS(out), i, count, arity,
                   hash_stride, input_stride)) {
      *WEIR_WORDS(fault) = 1;
    }
  }
}

__kernel void weir_poseidon_add(WEIR_SPAN(data), WEIR_SPAN(keys), WEIR_SPAN(out), WEIR_SPAN(fault),
                                ulong count) {
  for (ulong i = get_global_id(0); i < count; i += get_global_size(0)) {
    if (add_node(WEIR_WORDS(data), WEIR_WORDS(keys), WEIR_WORDS(out), i)) *WEIR_WORDS(fault) = 1;
  }
}
