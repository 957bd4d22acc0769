// How the kernels of scan_runs.h and select_runs.h share out their items. Not for users.
// It is written in their dialect.

// NOLINTBEGIN(modernize-*): it is C

typedef struct {
  weir_count first;
  weir_count items;
} weir_run;

/// `counted` is a number of that many bytes, if any.
WEIR_FUNCTION weir_count weir_true_count(weir_count most, WEIR_GLOBAL const char* counted,
                                         unsigned bytes) {
  if (bytes == 0) return most;
  const weir_count given =
      bytes == 4 ? *(WEIR_GLOBAL const unsigned*)counted : *(WEIR_GLOBAL const weir_count*)counted;
  return given < most ? given : most;
}

/// All runs but the last have the same whole number of steps.
WEIR_FUNCTION weir_run weir_own_run(weir_count count, unsigned groups, unsigned step) {
  const weir_count round = (weir_count)groups * step;
  const weir_count length = round <= step ? count : (count + round - 1) / round * step;
  const weir_count start = WEIR_GROUP * length;
  weir_run own;
  own.first = start < count ? start : count;
  own.items = count - own.first < length ? count - own.first : length;
  return own;
}

// NOLINTEND(modernize-*)
