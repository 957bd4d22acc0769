// Count, then compact. Each group owns one run of items. A first launch counts the flags of each
// run. In a second, each group adds up the counts before its own and copies its items from there.
//
// It is in the dialect of <weir/detail/runs.h>, which comes before it, and on CUDA too.

// NOLINTBEGIN(modernize-*, readability-function-cognitive-complexity): C has macros for templates

/// The host has the same fields, in select_runs.hpp.
typedef struct {
  weir_count count;
  weir_count capacity;  ///< Of the output, in items.
  unsigned groups;
  unsigned only_counts;
  unsigned word_bytes;
  unsigned words;  ///< In an item; 0 for indices.
  unsigned counted_bytes;
  unsigned selected_bytes;
} weir_selection;

typedef struct {
  WEIR_GLOBAL const char* in;
  WEIR_GLOBAL const unsigned char* flags;
  WEIR_GLOBAL char* out;
  weir_selection given;
} weir_selecting;

#define WEIR_WORD(type, bytes, at) ((WEIR_GLOBAL type*)(bytes))[at]

/// Expands `MOVE(type)` for the type in which the items are copied.
#define WEIR_FOR_THE_WORD(word_bytes, MOVE) \
  if ((word_bytes) == 4) {                  \
    MOVE(unsigned)                          \
  } else if ((word_bytes) == 8) {           \
    MOVE(weir_count)                        \
  } else if ((word_bytes) == 2) {           \
    MOVE(unsigned short)                    \
  } else {                                  \
    MOVE(unsigned char)                     \
  }

WEIR_FUNCTION unsigned weir_count_alone(WEIR_GLOBAL const unsigned char* flags, unsigned count) {
  unsigned set = 0;
  for (unsigned i = 0; i < count; ++i) set += flags[i] != 0 ? 1 : 0;
  return set;
}

/// For CPUs: one work-item lists some positions without a branch, and then copies from them.
WEIR_FUNCTION weir_count weir_select_alone(weir_selecting job, weir_run own, weir_count slot) {
  const weir_count end = own.first + own.items;
  const unsigned words = job.given.words;
  for (weir_count first = own.first; first < end; first += 256) {
    const unsigned valid = end - first < 256 ? (unsigned)(end - first) : 256;
    const unsigned set = weir_count_alone(job.flags + first, valid);
    if (job.given.only_counts == 0 && set != 0 && slot < job.given.capacity) {
      const weir_count room = job.given.capacity - slot;
      const unsigned kept = room < set ? (unsigned)room : set;
      unsigned char from[257];
      unsigned listed = 0;
      for (unsigned i = 0; i < valid; ++i) {
        from[listed] = (unsigned char)i;
        listed += job.flags[first + i] != 0 ? 1 : 0;
      }
#define WEIR_MOVE(type)                                                    \
  for (unsigned k = 0; k < kept && words == 0; ++k)                        \
    WEIR_WORD(type, job.out, slot + k) = (type)(first + from[k]);          \
  for (unsigned word = 0; word < words; ++word) {                          \
    for (unsigned k = 0; k < kept; ++k) {                                  \
      WEIR_WORD(type, job.out, (slot + k) * words + word) =                \
          WEIR_WORD(const type, job.in, (first + from[k]) * words + word); \
    }                                                                      \
  }
      WEIR_FOR_THE_WORD(job.given.word_bytes, WEIR_MOVE)
#undef WEIR_MOVE
    }
    slot += set;
  }
  return slot;
}

/// A bit for each of the 32 flags from `first` on, as far as they lie before `end`.
WEIR_FUNCTION unsigned weir_mask_of(WEIR_GLOBAL const unsigned char* flags, weir_count first,
                                    weir_count end) {
  unsigned mask = 0;
  if (first + 32 > end || ((weir_count)(flags + first) & 7) != 0) {
    for (unsigned i = 0; i < 32 && first + i < end; ++i)
      mask |= (flags[first + i] != 0 ? 1U : 0U) << i;
    return mask;
  }
#pragma unroll
  for (unsigned i = 0; i < 4; ++i) {
    const weir_count eight = WEIR_WORD(const weir_count, flags + first, i);
    const weir_count low = 0x7F7F7F7F7F7F7F7FUL;
    // The top bit of each byte that is not 0, and then those eight side by side.
    const weir_count tops = (((eight & low) + low) | eight) & ~low;
    mask |= (unsigned)(tops * 0x0002040810204081UL >> 56) << (8 * i);
  }
  return mask;
}

/// Gives the sum of all lanes' numbers. `sums[lane]` gets that of the lanes before it.
WEIR_FUNCTION weir_count weir_add_lanes(weir_count own, WEIR_LOCAL weir_count* sums) {
  const unsigned lane = WEIR_LANE;
  WEIR_LOCAL weir_count* const rows = sums + WEIR_LANES;
  sums[lane] = own;
  WEIR_BARRIER;
  weir_count before = 0;
  for (unsigned other = lane / 16 * 16; other < lane; ++other) before += sums[other];
  if (lane % 16 == 15) rows[lane / 16] = before + own;
  WEIR_BARRIER;
  weir_count all = 0;
  for (unsigned row = 0; row < WEIR_LANES / 16; ++row) {
    if (row == lane / 16) sums[lane] = before + all;
    all += rows[row];
  }
  WEIR_BARRIER;
  return all;
}

/// Neighbouring lanes take neighbouring items. Each reads eight before it writes any, so that their
/// latencies overlap.
WEIR_FUNCTION void weir_move_tile(weir_selecting job, weir_count first, weir_count slot,
                                  WEIR_LOCAL const unsigned* masks,
                                  WEIR_LOCAL const weir_count* starts) {
  const unsigned words = job.given.words != 0 ? job.given.words : 1;
  if (slot >= job.given.capacity) return;
  const weir_count room = job.given.capacity - slot;
  for (unsigned round = 0; round < 4; ++round) {
    const unsigned own = round * 8 * WEIR_LANES + WEIR_LANE;
    unsigned to[8];
#pragma unroll
    for (unsigned k = 0; k < 8; ++k) {
      const unsigned at = own + k * WEIR_LANES;
      const unsigned up_to_it = masks[at / 32] << (31 - at % 32);
      to[k] = (unsigned)starts[at / 32] + WEIR_POPCOUNT(up_to_it) - 1;
      if (up_to_it >> 31 == 0 || to[k] >= room) to[k] = ~0U;
    }
#define WEIR_MOVE(type)                                                                    \
  for (unsigned word = 0; word < words; ++word) {                                          \
    type held[8];                                                                          \
    _Pragma("unroll") for (unsigned k = 0; k < 8; ++k) {                                   \
      const weir_count from = first + (own + k * WEIR_LANES);                              \
      held[k] = to[k] != ~0U && job.given.words != 0                                       \
                    ? WEIR_WORD(const type, job.in, from* words + word)                    \
                    : (type)from;                                                          \
    }                                                                                      \
    _Pragma("unroll") for (unsigned k = 0; k < 8; ++k) {                                   \
      if (to[k] != ~0U) WEIR_WORD(type, job.out, (slot + to[k]) * words + word) = held[k]; \
    }                                                                                      \
  }
    WEIR_FOR_THE_WORD(job.given.word_bytes, WEIR_MOVE)
#undef WEIR_MOVE
  }
}

/// For GPUs: each lane turns 32 flags of a tile into a mask, from which all can tell where an item
/// goes. The items never pass through local memory, and only the flagged ones are read.
WEIR_FUNCTION weir_count weir_select_together(weir_selecting job, weir_run own,
                                              WEIR_GLOBAL const weir_count* earlier, unsigned runs,
                                              WEIR_LOCAL unsigned* masks,
                                              WEIR_LOCAL weir_count* sums) {
  const unsigned lane = WEIR_LANE;
  const unsigned tile_items = 32 * WEIR_LANES;
  const weir_count end = own.first + own.items;
  const weir_count moved_end = job.given.only_counts != 0 ? own.first : end;
  weir_count known = 0;
  for (unsigned run = lane; run < runs; run += WEIR_LANES) known += earlier[run];
  for (weir_count first = moved_end; first < end; first += tile_items)
    known += WEIR_POPCOUNT(weir_mask_of(job.flags, first + (weir_count)32 * lane, end));
  weir_count slot = weir_add_lanes(known, sums);
  for (weir_count first = own.first; first < moved_end; first += tile_items) {
    const unsigned mask = weir_mask_of(job.flags, first + (weir_count)32 * lane, end);
    masks[lane] = mask;
    const weir_count set = weir_add_lanes(WEIR_POPCOUNT(mask), sums);
    weir_move_tile(job, first, slot, masks, sums);
    slot += set;
    WEIR_BARRIER;
  }
  return slot;
}

/// One group's part of either launch. It has a mask for each lane, and 17 sums for each 16.
WEIR_FUNCTION void weir_select_run(weir_selecting job, WEIR_GLOBAL weir_count* partials,
                                   WEIR_GLOBAL const char* counted, WEIR_GLOBAL char* selected,
                                   WEIR_LOCAL unsigned* masks, WEIR_LOCAL weir_count* sums) {
  const unsigned group = (unsigned)WEIR_GROUP;
  const weir_count count = weir_true_count(job.given.count, counted, job.given.counted_bytes);
  const weir_run own = weir_own_run(count, job.given.groups, WEIR_ALONE ? 256 : 32 * WEIR_LANES);
  const unsigned runs = job.given.only_counts == 0 && own.items != 0 ? group : 0;
  weir_count through = 0;
  if (WEIR_ALONE) {
    for (unsigned run = 0; run < runs; ++run) through += partials[run];
    through = weir_select_alone(job, own, through);
  } else {
    through = weir_select_together(job, own, partials, runs, masks, sums);
  }
  if (WEIR_LANE != 0 || (own.items == 0 && group != 0)) return;
  if (job.given.only_counts != 0) {
    partials[group] = through;
  } else if (own.first + own.items == count) {
    if (job.given.selected_bytes == 4) WEIR_WORD(unsigned, selected, 0) = (unsigned)through;
    if (job.given.selected_bytes == 8) WEIR_WORD(weir_count, selected, 0) = through;
  }
}

#undef WEIR_WORD
#undef WEIR_FOR_THE_WORD

// NOLINTEND(modernize-*, readability-function-cognitive-complexity)
