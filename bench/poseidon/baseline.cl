// The baseline's field on OpenCL: four limbs of 64 bits. On a CPU driver, 128-bit products compile to
// the processor's own.

typedef struct {
  ulong at[4];
} number;

#define TABLE __global
#define MUL product
#define ADD sum_of

__constant ulong order[4] = {0xFFFFFFFF00000001, 0x53BDA402FFFE5BFE, 0x3339D80809A1D805,
                             0x73EDA753299D7D48};

/// a * b + c + *carry
static inline ulong multiply_add(ulong a, ulong b, ulong c, ulong* carry) {
#ifdef __x86_64__
  const unsigned __int128 all = (unsigned __int128)a * b + c + *carry;
  *carry = all >> 64;
  return all;
#else
  const ulong partial = a * b + c, low = partial + *carry;
  *carry = mul_hi(a, b) + (partial < c) + (low < partial);
  return low;
#endif
}

static inline number wrapped(number a) {
  number less;
  ulong borrow = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    less.at[i] = a.at[i] - order[i] - borrow;
    borrow = a.at[i] < order[i] + borrow;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) less.at[i] = borrow ? a.at[i] : less.at[i];
  return less;
}

static inline number sum_of(number a, number b) {
  ulong carry = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) a.at[i] = multiply_add(a.at[i], 1, b.at[i], &carry);
  return wrapped(a);
}

static inline number product(number a, number b) {
  number t = {{0, 0, 0, 0}};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    ulong above = 0, reduced = 0;
    const ulong low = multiply_add(a.at[0], b.at[i], t.at[0], &above);
    const ulong m = low * 0xFFFFFFFEFFFFFFFF;
    multiply_add(m, order[0], low, &reduced);
#pragma unroll
    for (int j = 1; j < 4; ++j) {
      const ulong word = multiply_add(a.at[j], b.at[i], t.at[j], &above);
      t.at[j - 1] = multiply_add(m, order[j], word, &reduced);
    }
    t.at[3] = above + reduced;
  }
  return wrapped(t);
}

static inline number baseline_permute(TABLE const number*, number*, int, int);

#define HASH_KERNEL(arity)                                                                     \
  __kernel void hash_##arity(TABLE const number* table, number tag, __global const number* in, \
                             __global number* out, uint count) {                               \
    const size_t i = get_global_id(0);                                                         \
    if (i >= count) return;                                                                    \
    number state[arity + 1];                                                                   \
    state[0] = tag;                                                                            \
    for (int k = 0; k < arity; ++k) state[k + 1] = in[i * arity + k];                          \
    out[i] = baseline_permute(table, state, arity + 1, 57);                                    \
  }

HASH_KERNEL(8)
HASH_KERNEL(11)
