// The field in five limbs of 52 bits, for AVX-512 IFMA.
//
// `plus_low(sum, a, b)` and `plus_high(sum, a, b)` add one half of the 104-bit product of the low
// 52 bits of `a` and `b`. So a column has room for thousands of products, and a limb needs no mask.
// `high` drops 52 bits. Dividing by 2^260 leaves every result below three times the order, and a
// digest below twice.

// NOLINTBEGIN(modernize-*,misc-definitions-in-headers,bugprone-implicit-widening-*): it is C

enum { limb_bits = 52, small_limbs = 1, columns = 2 * limbs };
enum { key_words = 2 * limbs, small_key_words = key_words };  // of 32 bits

WEIR_FUNCTION void add_product(wide* t, limb a, limb b) {
  t[0] = plus_low(t[0], a, b);
  t[1] = plus_high(t[1], a, b);
}

/// Divides by 2^(52 * steps) in the field.
WEIR_FUNCTION element reduce(wide* t, const int steps) {
  const u64 order[limbs] = {0xFFFFF00000001, 0x2FFFE5BFEFFF, 0x9A1D80553BDA4, 0x7D483339D8080,
                            0x73EDA753299D};
  const u64 minus_inverse = 0xFFFFEFFFFFFFF;  // of the order, modulo 2^52
  WEIR_UNROLL for (int i = 0; i < steps; ++i) {
    const limb m = plus_low(wide_of(0), t[i], wide_of(minus_inverse));
    WEIR_UNROLL for (int j = 0; j < limbs; ++j) add_product(t + i + j, m, wide_of(order[j]));
    t[i + 1] = t[i + 1] + high(t[i]);
  }
  element result;
  WEIR_UNROLL for (int i = 0; i < limbs; ++i) {
    if (i != 0) t[steps + i] = t[steps + i] + high(t[steps + i - 1]);
    result.at[i] = t[steps + i];
  }
  return result;
}

WEIR_FUNCTION element multiply(const element* a, const element* b) {
  wide t[columns];
  WEIR_UNROLL for (int k = 0; k < columns; ++k) t[k] = wide_of(0);
  WEIR_UNROLL for (int i = 0; i < limbs; ++i) {
    WEIR_UNROLL for (int j = 0; j < limbs; ++j) add_product(t + i + j, a->at[i], b->at[j]);
  }
  return reduce(t, limbs);
}

WEIR_FUNCTION element square(const element* a) {
  wide t[columns];
  WEIR_UNROLL for (int k = 0; k < columns; ++k) t[k] = wide_of(0);
  WEIR_UNROLL for (int i = 0; i < limbs; ++i) {
    WEIR_UNROLL for (int j = i + 1; j < limbs; ++j) add_product(t + i + j, a->at[i], a->at[j]);
  }
  WEIR_UNROLL for (int k = 0; k < columns; ++k) t[k] = t[k] + t[k];
  WEIR_UNROLL for (int i = 0; i < limbs; ++i) add_product(t + 2 * i, a->at[i], a->at[i]);
  return reduce(t, limbs);
}

WEIR_FUNCTION element sum_with_factors_of(const int factor_limbs, slot_file slots,
                                          term_list terms) {
  wide t[columns];
  WEIR_UNROLL for (int k = 0; k < columns; ++k) {
    t[k] = k < limbs ? wide_at(terms.key + 2 * k) : wide_of(0);
  }
  WEIR_NO_UNROLL for (unsigned n = 0; n != terms.count; ++n, terms.factors += 2 * factor_limbs) {
    const element value = load(slots, terms.slots[n]);
    WEIR_UNROLL for (int i = 0; i < factor_limbs; ++i) {
      const limb factor = wide_at(terms.factors + 2 * i);
      WEIR_UNROLL for (int j = 0; j < limbs; ++j) add_product(t + i + j, value.at[j], factor);
    }
  }
  return reduce(t, factor_limbs);
}

/// Each factor has one limb. The sum is divided by 2^52.
WEIR_FUNCTION element sum_of_small_products(slot_file slots, term_list terms) {
  return sum_with_factors_of(small_limbs, slots, terms);
}

WEIR_FUNCTION element sum_of_products(slot_file slots, term_list terms) {
  return sum_with_factors_of(limbs, slots, terms);
}

// NOLINTEND(modernize-*,misc-definitions-in-headers,bugprone-implicit-widening-*)
