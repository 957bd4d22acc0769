// A run is a longest sequence of neighbouring blocks that a caller is willing to use. Requests that
// no single block can serve, and pages to give back, are looked for in runs.
#pragma once

#include <cstddef>
#include <vector>

#include "blocks/offset_allocator.hpp"

namespace weir::detail {

struct run {
  block_id first = no_block;
  segment_id segment = 0;
  extent bytes;
};

/// Calls `visit(run)` once for each run of blocks that `admits` which has a block on the shelves
/// from `first` to `last`. `visit` must not change the allocator.
template <class Admits, class Visit>
void for_each_run(const offset_allocator& blocks, shelf_id first, shelf_id last, Admits admits,
                  Visit visit) {
  std::vector<block_id> seeds;
  blocks.list(first, last, seeds);
  const auto continues = [&](block_id id) {
    return blocks[id].shelf != shelf::live && admits(blocks[id]);
  };
  const auto is_seed = [&](block_id id) {
    return blocks[id].shelf >= first && blocks[id].shelf <= last;
  };
  for (const block_id seed : seeds) {
    if (!continues(seed)) continue;
    block_id start = seed;
    while (continues(blocks[start].before) && !is_seed(blocks[start].before)) {
      start = blocks[start].before;
    }
    if (continues(blocks[start].before)) continue;  // an earlier seed reports this run
    block_id end = seed;
    while (continues(blocks[end].after)) end = blocks[end].after;
    visit(run{start, blocks[seed].segment, {blocks[start].offset, blocks[end].end()}});
  }
}

/// Calls `visit(id)` for each block that overlaps the run's bytes. `visit` may split that block.
template <class Visit>
void for_each_block(const offset_allocator& blocks, const run& within, Visit visit) {
  for (block_id id = within.first; id != no_block && blocks[id].offset < within.bytes.end;
       id = blocks[id].after) {
    if (blocks[id].end() > within.bytes.begin) visit(id);
  }
}

}  // namespace weir::detail
