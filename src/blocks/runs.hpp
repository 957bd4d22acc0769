// A run is a longest sequence of neighbouring blocks that a caller is willing to use. Requests that
// no single block can serve, and pages to give back, are looked for in runs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "blocks/offset_allocator.hpp"

namespace weir::detail {

inline run whole_block(const offset_allocator& blocks, block_id id) {
  return {blocks[id].segment, blocks[id].bytes(), id};
}

/// Calls `visit(run)` once for each run of blocks that `admits` which has one of the seeds in it.
/// It reorders the seeds. `visit` must not change the allocator.
template <class Admits, class Visit>
void for_each_run(const offset_allocator& blocks, std::span<block_id> seeds, Admits admits,
                  Visit visit) {
  const auto continues = [&](block_id id) {
    return blocks[id].shelf >= shelf::frontier && admits(id);
  };
  std::sort(seeds.begin(), seeds.end(), [&](block_id a, block_id b) {
    return std::pair(blocks[a].segment, blocks[a].offset) <
           std::pair(blocks[b].segment, blocks[b].offset);
  });
  block_id last = no_block;  // of the run before
  for (const block_id seed : seeds) {
    const bool seen = last != no_block && blocks[last].segment == blocks[seed].segment &&
                      blocks[last].offset >= blocks[seed].offset;
    if (seen || !continues(seed)) continue;
    block_id first = last = seed;
    while (continues(blocks[first].before)) first = blocks[first].before;
    while (continues(blocks[last].after)) last = blocks[last].after;
    visit(run{blocks[seed].segment, {blocks[first].offset, blocks[last].end()}, first});
  }
}

/// Calls `visit(id)` for each block that overlaps the run's bytes. `visit` must not merge blocks.
template <class Visit>
void for_each_block(const offset_allocator& blocks, const run& within, Visit visit) {
  for (block_id id = blocks.first_of(within);
       id != no_block && blocks[id].offset < within.bytes.end; id = blocks[id].after)
    visit(id);
}

template <class Holds>
bool all_blocks(const offset_allocator& blocks, const run& within, Holds holds) {
  bool all = true;
  for_each_block(blocks, within, [&](block_id id) { all = all && holds(id); });
  return all;
}

}  // namespace weir::detail
