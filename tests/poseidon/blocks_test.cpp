// Data is told from its encoding, whatever the data is.

#include "sector/blocks.hpp"
#include "poseidon/fixture.hpp"

namespace weir::test {
namespace {

/// Each byte is below `limit`, or else equal to its negative; the top two bits are clear.
std::vector<node> block_of_bytes(int limit, std::mt19937_64& random) {
  std::vector<node> block(128);
  for (node& each : block) {
    for (std::uint8_t& byte : each) byte = limit > 0 ? random() % limit : -limit;
    each.back() &= 0x3F;
  }
  return block;
}

TEST(blocks, data_is_unsealed_and_its_encoding_never_is) {
  const detail::sector_layout layout(32 * gib, std::nullopt);
  std::mt19937_64 random(1);
  for (const int limit : {0, -1, -255, 2, 4, 32, 256}) {
    for (std::size_t i = 0; i < repeats(500); ++i) {
      const std::vector<node> keys = block_of_bytes(256, random);
      std::vector<node> block = block_of_bytes(limit, random);
      ASSERT_TRUE(detail::is_unsealed(layout, block, keys)) << limit;
      detail::add_each(block, keys);
      ASSERT_TRUE(detail::could_be_sealed(block, keys)) << limit;
      ASSERT_FALSE(detail::is_unsealed(layout, block, keys)) << limit;
      block[random() % 128][random() % 32] ^= 1;
      ASSERT_FALSE(detail::is_unsealed(layout, block, keys)) << limit;
    }
  }
}

TEST(blocks, nor_are_zeros_of_which_a_disk_has_encoded_512_bytes) {
  std::mt19937_64 random(2);
  const std::vector<node> keys = block_of_bytes(256, random);
  for (std::size_t first = 0; first < keys.size(); first += 16) {
    std::vector<node> block(keys.size());
    std::copy_n(&keys[first], 16, &block[first]);
    EXPECT_FALSE(detail::is_unsealed({64 * gib, std::nullopt}, block, keys));
  }
}

}  // namespace
}  // namespace weir::test
