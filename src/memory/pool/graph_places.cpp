#include "memory/pool/graph_places.hpp"

#include <tuple>
#include <vector>

namespace weir::detail {

std::optional<graph_place> best_place_in_graph(const pool_parts& pool, const request& want) {
  const offset_allocator& blocks = pool.blocks;
  const auto admits = [&](block_id id) {
    return pool.order.admits(id, want.stream, wait_policy::none);
  };
  const block_id exact = blocks.best_hole(shelf::parked_by(want.stream), want.size);
  if (blocks[exact].size == want.size && admits(exact) &&
      blocks.aligned_offset(exact, want.alignment) == blocks[exact].offset)
    return graph_place{whole_block(blocks, exact), want.size};

  std::optional<graph_place> best;
  std::tuple<std::size_t, std::size_t, std::size_t> best_cost;
  std::vector<block_id> seeds = pool.order.list_graphs(want.stream);
  std::vector<extent> own;
  for_each_run(blocks, seeds, admits, [&](const run& free) {
    own.clear();
    for_each_block(blocks, free, [&](block_id id) {
      if (!pool.order.is_graphs(id, want.stream)) return;
      if (own.empty() || own.back().end != blocks[id].offset) own.push_back(blocks[id].bytes());
      own.back().end = blocks[id].end();
    });
    const std::uintptr_t address = blocks.segments()[free.segment].address;
    const std::size_t lowest = blocks.aligned_offset(free.first, want.alignment);
    if (lowest + want.size > free.bytes.end) return;
    const std::size_t highest =
        round_down(address + free.bytes.end - want.size, want.alignment) - address;
    for (const extent& stretch : own) {
      for (std::size_t begin : {stretch.begin, excess(stretch.end, want.size)}) {
        begin = std::clamp(round_up(address + begin, want.alignment) - address, lowest, highest);
        graph_place here{{free.first, free.segment, {begin, begin + want.size}}, 0};
        for (const extent& each : own) here.own_bytes += overlap_of(each, here.place.bytes).size();
        const std::tuple cost{want.size - here.own_bytes,
                              pool.source->missing_bytes(here.place, want.size), stretch.size()};
        if (!best || cost < best_cost) std::tie(best, best_cost) = std::pair(here, cost);
      }
    }
  });
  return best;
}

// Whatever used the places in the meantime still holds back their next free.
std::vector<block_id> retake_places(pool_parts& pool, stream_id lane, std::span<const run> places) {
  const offset_allocator& blocks = pool.blocks;
  const auto found = [&](run place) {
    place.first = blocks.segments()[place.segment].first;
    if (!all_blocks(blocks, place, [&](block_id id) { return pool.order.is_graphs(id, lane); }))
      throw error("a graph's block cannot be restored, since its place is not free");
    while (blocks[place.first].end() <= place.bytes.begin) place.first = blocks[place.first].after;
    return place;
  };
  for (const run& each : places) found(each);
  std::vector<block_id> pieces;
  pieces.reserve(places.size());
  for (const run& each : places) {
    wait_list waits = pool.order.make_wait_list();
    pieces.push_back(pool.order.set_aside(found(each), lane, waits));
    pool.blocks.hand_out(pieces.back());
    pool.order.note_allocated(lane);
    for (const wait_list::wait& user : waits.all())
      pool.order.add_use({&pieces.back(), 1}, user.id);
  }
  return pieces;
}

}  // namespace weir::detail
