// Where a hash keeps its values. This file and its neighbours are OpenCL C, CUDA and the CPU's
// vector code alike. Include them in this order: slots.h, limbs29.h or limbs52.h, steps.h.
//
// Whoever does so defines the types `limb` and `wide`, each with `ways` lanes for as many hashes;
// `u64`; the count `limbs`; the functions that the second file names; and the WEIR_ macros.

// NOLINTBEGIN(modernize-*,misc-definitions-in-headers,bugprone-implicit-widening-*): it is C

enum { slot_count = 35, no_slot = slot_count };
/// Lanes of a GPU whose limbs lie side by side, so that they fall into different banks.
enum { shared_stride = 32 };

typedef struct element {
  limb at[limbs];
} element;

/// On a GPU, the first slots are in the block's shared memory. A thread's own is as far away as
/// the card's memory, and those of all resident threads do not fit in the cache.
typedef struct slot_file {
  element* own;
  WEIR_SHARED limb* shared;
  unsigned shared_count;
} slot_file;

/// Where a lane's slots start in its block's shared memory.
WEIR_FUNCTION unsigned shared_offset(unsigned lane, unsigned shared_count) {
  return lane / shared_stride * shared_stride * shared_count * limbs + lane % shared_stride;
}

WEIR_FUNCTION element load(slot_file slots, unsigned index) {
  element value;
  if (index < slots.shared_count) {
    WEIR_SHARED const limb* const first = slots.shared + index * (limbs * shared_stride);
    WEIR_UNROLL for (int i = 0; i < limbs; ++i) value.at[i] = first[i * shared_stride];
  } else {
    const element* const own = slots.own + index;
    WEIR_UNROLL for (int i = 0; i < limbs; ++i) value.at[i] = own->at[i];
  }
  return value;
}

WEIR_FUNCTION void store(slot_file slots, unsigned index, const element* value) {
  if (index < slots.shared_count) {
    WEIR_SHARED limb* const first = slots.shared + index * (limbs * shared_stride);
    WEIR_UNROLL for (int i = 0; i < limbs; ++i) first[i * shared_stride] = value->at[i];
  } else {
    element* const own = slots.own + index;
    WEIR_UNROLL for (int i = 0; i < limbs; ++i) own->at[i] = value->at[i];
  }
}

/// What a dot product reads: a key, and a slot's number and a factor for each term.
typedef struct term_list {
  unsigned count;
  WEIR_GLOBAL const unsigned* key;
  WEIR_GLOBAL const unsigned* slots;
  WEIR_GLOBAL const unsigned* factors;
} term_list;

// NOLINTEND(modernize-*,misc-definitions-in-headers,bugprone-implicit-widening-*)
