// Runs the steps of a hash, from nodes to a node. See slots.h.

// NOLINTBEGIN(modernize-*,misc-definitions-in-headers,bugprone-implicit-widening-*): it is C

/// A step's words start with these. The key follows, and then the slot of each term. Its factors
/// lie apart, so that steps can share them. The last step has no slot for either result.
enum { step_terms, step_is_small, step_sum_slot, step_power_slot, step_factors, step_key };

WEIR_FUNCTION element run_steps(slot_file slots, WEIR_GLOBAL const unsigned* words) {
  for (WEIR_GLOBAL const unsigned* step = words;;) {
    const bool is_small = step[step_is_small] != 0;
    const term_list terms = {step[step_terms], step + step_key,
                             step + step_key + (is_small ? +small_key_words : +key_words),
                             words + step[step_factors]};
    const unsigned sum_slot = step[step_sum_slot];
    const unsigned power_slot = step[step_power_slot];
    step = terms.slots + terms.count;

    const element sum =
        is_small ? sum_of_small_products(slots, terms) : sum_of_products(slots, terms);
    if (sum_slot == no_slot && power_slot == no_slot) return sum;
    if (sum_slot != no_slot) store(slots, sum_slot, &sum);
    if (power_slot == no_slot) continue;
    element power = sum;
    WEIR_NO_UNROLL for (int i = 0; i < 2; ++i) power = square(&power);
    power = multiply(&power, &sum);
    store(slots, power_slot, &power);
  }
}

// From here on a node is eight words of 32 bits.

/// The bits that a part which starts at bit `from` has in one that starts at bit `to`.
WEIR_FUNCTION u64 moved_bits(u64 part, const int from, const int to) {
  if (from - to >= 64 || to - from >= 64) return 0;
  return from >= to ? part << (from - to) : part >> (to - from);
}

WEIR_FUNCTION u64 low_limb_bits(u64 value) {
  return value & (((u64)1 << limb_bits) - 1);
}

WEIR_FUNCTION u64 limb_of(const unsigned* node, const int index) {
  u64 bits = 0;
  WEIR_UNROLL for (int i = 0; i < 8; ++i) bits |= moved_bits(node[i], 32 * i, limb_bits * index);
  return low_limb_bits(bits);
}

/// Subtracts the order unless the node is below it. Gives whether it did.
WEIR_FUNCTION int wrap_around(unsigned* node) {
  const unsigned order[8] = {0x1,       0xFFFFFFFF, 0xFFFE5BFE, 0x53BDA402,
                             0x9A1D805, 0x3339D808, 0x299D7D48, 0x73EDA753};
  unsigned less[8];
  u64 difference = 0;
  WEIR_UNROLL for (int i = 0; i < 8; ++i) {
    difference = (u64)node[i] - order[i] - (difference >> 63);
    less[i] = (unsigned)difference;
  }
  if (difference >> 63 != 0) return 0;
  WEIR_UNROLL for (int i = 0; i < 8; ++i) node[i] = less[i];
  return 1;
}

/// Gives whether it is outside the field.
WEIR_FUNCTION int read_node(unsigned* node, WEIR_GLOBAL const unsigned* from) {
  WEIR_UNROLL for (int i = 0; i < 8; ++i) node[i] = from[i];
  return wrap_around(node);
}

/// The node is below twice the order.
WEIR_FUNCTION void write_node(WEIR_GLOBAL unsigned* to, unsigned* node) {
  wrap_around(node);
  WEIR_UNROLL for (int i = 0; i < 8; ++i) to[i] = node[i];
}

/// Hashes `first` and the next `ways - 1`, as far as they are below `count`. Input `k` of hash `i`
/// is node `i * hash_stride + k * input_stride`. Gives whether any is outside the field.
WEIR_FUNCTION int hash_nodes(slot_file slots, WEIR_GLOBAL const unsigned* steps,
                             WEIR_GLOBAL const unsigned* in, WEIR_GLOBAL unsigned* out, u64 first,
                             u64 count, unsigned arity, u64 hash_stride, u64 input_stride) {
  u64 lanes[limbs][ways];
  unsigned node[8];
  int outside = 0;
  WEIR_NO_UNROLL for (unsigned k = 0; k < arity; ++k) {
    WEIR_NO_UNROLL for (unsigned way = 0; way < ways; ++way) {
      const u64 hash = first + way < count ? first + way : first;
      outside |= read_node(node, in + 8 * (hash * hash_stride + k * input_stride));
      WEIR_UNROLL for (int i = 0; i < limbs; ++i) lanes[i][way] = limb_of(node, i);
    }
    element input;
    WEIR_UNROLL for (int i = 0; i < limbs; ++i) input.at[i] = gather(lanes[i]);
    store(slots, k, &input);
  }
  const element digest = run_steps(slots, steps);
  WEIR_UNROLL for (int i = 0; i < limbs; ++i) spill(lanes[i], digest.at[i]);
  for (unsigned way = 0; way < ways && first + way < count; ++way) {
    WEIR_UNROLL for (int word = 0; word < 8; ++word) {
      node[word] = 0;
      WEIR_UNROLL for (int i = 0; i < limbs; ++i) {
        node[word] |= (unsigned)moved_bits(low_limb_bits(lanes[i][way]), limb_bits * i, 32 * word);
      }
    }
    write_node(out + 8 * (first + way), node);
  }
  return outside;
}

/// Node `index` of `out` becomes that of `data`, plus that of `keys` unless those are null. Gives
/// whether either is outside the field.
WEIR_FUNCTION int add_node(WEIR_GLOBAL const unsigned* data, WEIR_GLOBAL const unsigned* keys,
                           WEIR_GLOBAL unsigned* out, u64 index) {
  unsigned node[8];
  unsigned key[8] = {0};
  int outside = read_node(node, data + 8 * index);
  // NOLINTNEXTLINE(readability-implicit-bool-conversion): OpenCL C has no nullptr
  if (keys) outside |= read_node(key, keys + 8 * index);
  u64 sum = 0;
  WEIR_UNROLL for (int i = 0; i < 8; ++i) {
    sum = (sum >> 32) + node[i] + key[i];
    node[i] = (unsigned)sum;
  }
  write_node(out + 8 * index, node);
  return outside;
}

// NOLINTEND(modernize-*,misc-definitions-in-headers,bugprone-implicit-widening-*)
