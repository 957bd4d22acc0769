// The permutation with sparse matrices, in C++ and OpenCL C. The includer defines `number`, `MUL`,
// `ADD` and `TABLE`.

// NOLINTBEGIN(modernize-*,readability-static-*,bugprone-implicit-widening-*): it is C
static inline number baseline_sbox(number x) {
  const number square = MUL(x, x);
  return MUL(MUL(square, square), x);
}

static inline number baseline_dot(TABLE const number* row, const number* state, int width) {
  number sum = MUL(row[0], state[0]);
  for (int i = 1; i < width; ++i) sum = ADD(sum, MUL(row[i], state[i]));
  return sum;
}

/// `state` has the tag and the inputs.
static inline number baseline_permute(TABLE const number* table, number* state, int width,
                                      int partial_rounds) {
  TABLE const number* key = table;
  TABLE const number* const matrix = table + 8 * width + partial_rounds;
  TABLE const number* sparse = matrix + 2 * width * width;
  number boxed[12];
  for (int i = 0; i < width; ++i) state[i] = ADD(state[i], *key++);
  for (int round = 0; round < 8; ++round) {
    for (int i = 0; i < width; ++i) {
      boxed[i] = baseline_sbox(state[i]);
      if (round != 7) boxed[i] = ADD(boxed[i], *key++);
    }
    TABLE const number* const mix = round == 3 ? matrix + width * width : matrix;
    for (int i = 0; i < width; ++i) state[i] = baseline_dot(mix + i * width, boxed, width);
    for (int j = 0; round == 3 && j < partial_rounds; ++j, sparse += 2 * width - 1) {
      const number y = ADD(baseline_sbox(state[0]), *key++);
      state[0] = y;
      state[0] = baseline_dot(sparse, state, width);
      for (int i = 1; i < width; ++i) state[i] = ADD(state[i], MUL(y, sparse[width + i - 1]));
    }
  }
  return state[1];
}
// NOLINTEND(modernize-*,readability-static-*,bugprone-implicit-widening-*)
