// The invariants of the offset allocator, for tests to check after each step.

#include <algorithm>

#include "blocks/offset_allocator.hpp"
#include "core/invariant.hpp"

namespace weir::detail {

std::vector<block_id> offset_allocator::check() const {
  const block& none = blocks_[no_block];
  require(none.size == 0 && none.shelf == shelf::live && none.next_equal == no_block,
          "the null block is untouched");

  std::vector<bool> unused(blocks_.size());
  for (block_id id = unused_; id != no_block; id = blocks_[id].after) {
    require(!unused[id], "an unused record is listed once");
    require(blocks_[id].shelf == shelf::live, "an unused record is on no shelf");
    unused[id] = true;
  }

  std::vector<block_id> all;
  std::vector<block_id> shelved;
  std::vector<std::size_t> covered(segments_.size());
  for (block_id id = 1; id < blocks_.size(); ++id) {
    if (unused[id]) continue;
    const block& here = blocks_[id];
    const block& next = blocks_[here.after];
    const segment& home = segments_[here.segment];
    all.push_back(id);
    covered[here.segment] += here.size;
    require((here.offset | here.size) % granule == 0, "blocks are whole granules");
    require(here.size != 0 || here.shelf == shelf::frontier, "only a frontier may be empty");
    require(here.before == no_block ? here.offset == 0 : blocks_[here.before].after == id,
            "a block follows the one before it");
    require(here.after == no_block
                ? here.end() == home.size
                : next.before == id && next.offset == here.end() && next.segment == here.segment,
            "blocks tile their segment");
    require((here.shelf == shelf::frontier) == (home.frontier == id), "a range knows its frontier");
    require(!here.lacks_memory() || !next.lacks_memory(), "vacant neighbours are merged");
    require(here.shelf != shelf::idle || next.shelf != shelf::idle, "idle neighbours are merged");
    require((here.shelf >= shelf::idle && is_at_an_end(here)) == (home.spare == id),
            "the spare is the free block at the end");
    if (here.is_owned()) {
      require(std::size_t{here.idle_front} + here.idle_back < here.size >> granule_bits,
              "an owned block has a part that is not idle");
    }
    if (here.shelf == shelf::live) continue;
    shelved.push_back(id);
    if (id != home.spare && id != home.frontier) {
      require(blocks_[best_hole(here.shelf, here.size)].size == here.size, "an exact fit is found");
    }
  }
  for (std::size_t i = 0; i < segments_.size(); ++i) {
    require(covered[i] == segments_[i].size, "blocks cover their segment once");
  }

  std::vector<block_id> listed;
  list(shelf::frontier, shelf_count() - 1, listed);
  std::sort(listed.begin(), listed.end());
  require(listed == shelved, "the shelves hold each block that is not live, once");
  return all;
}

}  // namespace weir::detail
