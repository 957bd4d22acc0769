// The data comes from a copy, so the replica may hold anything. It is still read, for two reasons.
// Where it agrees with tree-d, that needs no hashing to be sure of. And it may be the wrong file.

#include <algorithm>
#include <cstring>

#include <fmt/core.h>

#include <weir/error.hpp>

#include "core/sizes.hpp"
#include "poseidon/field.hpp"
#include "sector/encoder.hpp"

namespace weir::detail {
namespace {

bool are_equal(nodes a, nodes b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size_bytes()) == 0;
}

class copy_encoder final : public encoder {
 public:
  copy_encoder(const data_copies& copies, const surroundings& with)
      : copies_(copies),
        data_(copies.plain ? *copies.plain : copies.tree->rows),
        with_(with),
        replica_nodes_(with.replica != nullptr ? with.replica->size() / sizeof(node) : 0) {}

  [[nodiscard]] bool encode(const piece& part) const override {
    data_.read(part.encoded, part.first);
    const node_buffer room(part.encoded.size());
    if (copies_.plain) check_plain_copy(part, room.all());
    const std::span held =
        room.all().first(std::min(part.encoded.size(), excess(replica_nodes_, part.first)));
    if (!held.empty()) with_.replica->read(held, part.first);

    const std::size_t size = with_.layout.block_nodes();
    bool is_there = true;
    for (std::size_t at = 0; at < part.encoded.size(); at += size) {
      const piece block{part.first + at, part.keys.subspan(at, size),
                        part.encoded.subspan(at, size)};
      is_there &= encode_block(block, at + size <= held.size() ? held.subspan(at, size) : nodes());
    }
    return is_there;
  }

  void encode_again(const piece& part) const override {
    data_.read(part.encoded, part.first);
    add_each(part.encoded, part.keys);
  }

  [[nodiscard]] std::string source() const override { return data_.name(); }
  [[nodiscard]] std::string remedy() const override { return "Use this sector's own data"; }

 private:
  void check_plain_copy(const piece& part, std::span<node> room) const {
    if (copies_.tree) copies_.tree->rows.read(room, part.first);
    const std::size_t size = with_.layout.block_nodes();
    for (std::size_t at = 0; at < room.size(); at += size) {
      const nodes data = part.encoded.subspan(at, size);
      if (!is_unsealed(with_.layout, data, part.keys.subspan(at, size))) {
        check_in_field(data_, data, part.first + at);
        throw invalid_argument(
            fmt::format("from node {} on, {} is not unsealed data. Were --data and --replica "
                        "swapped? Otherwise give a good copy of the data, with its padding",
                        part.first + at, source()));
      }
      if (!copies_.tree || are_equal(data, room.subspan(at, size))) continue;
      copies_.tree->check_block(room.subspan(at, size), part.first + at);
      throw invalid_argument(
          fmt::format("from node {} on, {} is not the data in {}. Leave out --data to use that",
                      part.first + at, source(), copies_.tree->rows.name()));
    }
  }

  /// The block comes with the data in it. Gives whether the replica holds its encoding.
  [[nodiscard]] bool encode_block(const piece& block, nodes held) const {
    check_in_field(data_, block.encoded, block.first);
    const bool holds_the_data = are_equal(held, block.encoded);
    add_each(block.encoded, block.keys);
    if (are_equal(held, block.encoded)) return true;
    if (!holds_the_data) check_before_replacing(block, held);
    return false;
  }

  void check_before_replacing(const piece& block, nodes held) const {
    std::vector<node> data(block.keys.size());
    std::transform(block.encoded.begin(), block.encoded.end(), block.keys.begin(), data.begin(),
                   subtract_nodes);
    if (!copies_.plain) copies_.tree->check_block(data, block.first);
    if (copies_.tree_is_vouched_for || with_.earlier.knows_replica_at(block.first) ||
        !is_of_another_sector(held, data, block.keys))
      return;
    throw invalid_argument(fmt::format(
        "from node {} on, {} holds neither the data in {} nor its encoding with {}, and may be "
        "another sector's. If those two are right and nothing in it is needed, remove it",
        block.first, with_.replica->name(), source(), with_.last_layer.name()));
  }

  const data_copies& copies_;
  const file& data_;
  surroundings with_;
  std::size_t replica_nodes_;
};

}  // namespace

std::unique_ptr<encoder> encode_from(const data_copies& copies, const encoder::surroundings& with) {
  return std::make_unique<copy_encoder>(copies, with);
}

}  // namespace weir::detail
