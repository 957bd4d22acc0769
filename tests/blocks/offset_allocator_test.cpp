#include "blocks/offset_allocator.hpp"

#include <map>
#include <random>

#include <gtest/gtest.h>

#include <weir/pool.hpp>
#include <weir/sim.hpp>

#include "blocks/runs.hpp"
#include "device/access.hpp"

namespace weir::detail {
namespace {

struct offsets : testing::Test {
  offset_allocator blocks;
  shelf_id mine = blocks.add_owner();
  shelf_id theirs = blocks.add_owner();

  void add(std::size_t size) { blocks.add_segment({.size = size}, shelf::idle); }
  void TearDown() override { blocks.check(); }
};

TEST(size_index, finds_the_same_size_as_a_sorted_map) {
  std::mt19937_64 random(1);
  block_store blocks;
  std::vector<block_id> ids(2000);
  for (block_id& each : ids) each = blocks.append();
  std::multimap<std::size_t, block_id> model;
  size_index index;
  // Most sizes fall into a few bins, so that their trees are deep.
  const auto any_size = [&] {
    return random() % 4 == 0 ? granule << random() % 52 : gib + random() % 300'000 * granule;
  };
  for (int step = 0; step < 100'000; ++step) {
    const auto id = ids[random() % ids.size()];
    if (blocks[id].size == 0) {
      blocks[id].size = any_size();
      index.insert(blocks, id);
      model.emplace(blocks[id].size, id);
    } else {
      index.remove(blocks, id);
      auto entry = model.lower_bound(std::exchange(blocks[id].size, 0));
      while (entry->second != id) ++entry;
      model.erase(entry);
    }
    const std::size_t wanted = any_size();
    const auto best = model.lower_bound(wanted);
    ASSERT_EQ(blocks[index.best_fit(blocks, wanted).id].size,
              best == model.end() ? 0 : best->first);
  }
  std::size_t drained = 0;
  index.drain(blocks, [&](block_id id) {
    if (std::exchange(blocks[id].size, 0) != 0) ++drained;
  });
  EXPECT_EQ(drained, model.size());
  EXPECT_TRUE(index.empty());
}

TEST(size_index, lists_the_blocks_that_are_nearest_to_a_size) {
  block_store blocks;
  size_index index;
  for (unsigned power = 1; power <= 40; ++power) {
    const block_id id = blocks.append();
    blocks[id].size = granule << power;
    index.insert(blocks, id);
  }
  std::vector<block_id> ids;
  index.list_upwards(blocks, granule << 20, 2, ids);
  index.list_downwards(blocks, granule << 20, 3, ids, 0);
  std::vector<int> powers(ids.size());
  for (std::size_t i = 0; i < ids.size(); ++i)
    powers[i] = std::countr_zero(blocks[ids[i]].size / granule);
  EXPECT_EQ(powers, (std::vector{20, 21, 19, 18, 17}));
}

// Sizes repeat, so many holes are equal.
TEST(offsets_in_a_pool, a_frame_lands_where_it_did_in_its_second_run) {
  const device gpu = sim::make_device({.page_bytes = 16 * kib});
  const stream work = gpu.make_stream();
  for (std::uint32_t seed = 0; seed < 20; ++seed) {
    pool memory(gpu);
    const auto frame = [&] {
      std::mt19937 random(seed);
      std::vector<buffer> live(600);
      std::vector<std::size_t> offsets;
      for (std::size_t step = 0; step < 3000; ++step) {
        buffer& slot = live[random() % live.size()];
        slot.reset();
        if (random() % 3 == 0) continue;
        slot = memory.allocate((1 + step / 100 + random() % 4) * 64 * kib, work);
        offsets.push_back(access::locate(slot).offset);
      }
      return offsets;
    };
    frame();
    const auto second = frame();
    ASSERT_EQ(frame(), second) << "seed " << seed;
  }
}

TEST_F(offsets, an_exact_fit_is_found_among_many_holes_that_are_just_too_small) {
  add(1000 * (mib + 2 * granule));
  std::vector<block_id> holes;
  for (int i = 0; i < 1000; ++i) {
    holes.push_back(blocks.take(i == 500 ? mib + granule : mib, mine));
    blocks.take(granule, mine);
  }
  const std::size_t expected = blocks[holes[500]].offset;
  for (const block_id id : holes) blocks.release(id, mine, 1);
  EXPECT_EQ(blocks[blocks.take(mib + granule, mine)].offset, expected);
}

TEST_F(offsets, blocks_do_not_merge_across_segments_or_owners) {
  add(2 * mib);
  add(2 * mib);
  const block_id first = blocks.take(mib, mine);
  const block_id second = blocks.take(mib, mine);
  blocks.release(first, mine, 1);
  blocks.release(second, theirs, 1);
  EXPECT_EQ(blocks.take(3 * mib, mine), no_block);
  EXPECT_EQ(blocks[blocks.take(2 * mib, mine)].segment, 1U);
  EXPECT_EQ(blocks.take(2 * mib, mine), no_block);
}

TEST_F(offsets, a_merged_block_keeps_the_latest_epoch) {
  add(3 * mib);
  const block_id first = blocks.take(mib, mine);
  const block_id second = blocks.take(mib, mine);
  blocks.release(second, mine, 7);
  blocks.release(first, mine, 3);
  EXPECT_EQ(blocks[first].size, 3 * mib);
  EXPECT_EQ(blocks[first].freed_in, 7U);
}

TEST_F(offsets, peeling_returns_exactly_the_bytes_that_were_idle) {
  add(8 * mib);
  const block_id front = blocks.take(2 * mib, mine);
  const block_id middle = blocks.take(mib, mine);
  blocks.make_idle(front);
  blocks.release(middle, mine, 1);
  EXPECT_EQ(blocks.take(mib, theirs), no_block);
  blocks.peel(front);
  EXPECT_EQ(blocks[blocks.take(5 * mib, theirs)].offset, 3 * mib);
  EXPECT_EQ(blocks[blocks.take(2 * mib, theirs)].offset, 0U);
  EXPECT_EQ(blocks.take(granule, theirs), no_block);
}

TEST_F(offsets, a_run_names_the_same_bytes_whatever_has_become_of_its_hint) {
  add(4 * mib);
  const std::array all{blocks.take(mib, mine), blocks.take(mib, mine), blocks.take(mib, mine)};
  const run second = whole_block(blocks, all[1]);
  blocks.release(all[0], mine, 1);
  blocks.release(all[1], mine, 1);
  EXPECT_EQ(blocks.first_of(second), all[0]);
  const block_id last =
      blocks.take(mib / 2, shelf::idle);  // its rest gets the record of the second
  EXPECT_EQ(blocks.first_of(second), all[0]);
  EXPECT_EQ(blocks.first_of({0, {3 * mib, 4 * mib}, all[0]}), last);
}

TEST_F(offsets, the_rest_of_anothers_block_keeps_its_id_and_its_epoch) {
  add(6 * mib);
  const block_id late = blocks.take(mib, theirs);
  const block_id between = blocks.take(mib, theirs);
  const block_id early = blocks.take(4 * mib, theirs);
  blocks.release(early, theirs, 1);
  blocks.make_idle(between);
  blocks.release(late, theirs, 9);
  blocks.reserve(2);
  blocks.hand_out(blocks.set_aside({0, {5 * mib, 6 * mib}, early}, mine));
  EXPECT_EQ(blocks.first_of({0, {2 * mib, 3 * mib}}), early);
  EXPECT_EQ(blocks[early].size, 3 * mib);
  EXPECT_EQ(blocks[early].freed_in, 1U);
}

TEST(sizes, read_as_people_write_them) {
  EXPECT_EQ(format_bytes(0), "0 B");
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(64 * mib), "64 MiB");
  EXPECT_EQ(format_bytes(1536 * mib), "1.5 GiB");
  EXPECT_EQ(format_bytes(SIZE_MAX), "16 EiB");
}

}  // namespace
}  // namespace weir::detail
