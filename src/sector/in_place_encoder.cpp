// The replica holds the only copy of the data. So a block is overwritten only if the journal or its
// own contents prove it to be data, and taken as sealed only if the cache can tell whether it is
// right.

#include <algorithm>

#include <fmt/core.h>

#include <weir/error.hpp>

#include "poseidon/field.hpp"
#include "sector/encoder.hpp"
#include "sector/journal.hpp"

namespace weir::detail {
namespace {

class in_place_encoder final : public encoder {
 public:
  in_place_encoder(const surroundings& with, const path& cache)
      : with_(with), journal_(cache, with.layout) {}

  void prepare() override { journal_.prepare(); }

  [[nodiscard]] bool encode(const piece& part) const override {
    std::vector entries = journal_.earlier_entries(part.first, part.encoded.size());
    const bool is_there = encode_with(entries, part);
    journal_.record(entries, part.first);
    return is_there;
  }

  void encode_again(const piece& part) const override {
    std::vector entries = journal_.earlier_entries(part.first, part.encoded.size());
    (void)encode_with(entries, part);
  }

  void secure_the_data() override { journal_.publish(); }

  [[nodiscard]] std::string source() const override { return with_.replica->name(); }

  [[nodiscard]] std::string remedy() const override {
    return "Put a good copy of the replica back, or tree-d, or give the data with --data";
  }

 private:
  using entry = encoding_journal::entry;

  /// Replaces the entries with those for this run's journal.
  [[nodiscard]] bool encode_with(std::span<entry> entries, const piece& part) const {
    with_.replica->read(part.encoded, part.first);
    check_in_field(*with_.replica, part.encoded, part.first);
    const std::size_t size = with_.layout.block_nodes();
    bool is_there = true;
    for (std::size_t i = 0; i < entries.size(); ++i) {
      const piece block{part.first + i * size, part.keys.subspan(i * size, size),
                        part.encoded.subspan(i * size, size)};
      if (entries[i] != 0) restore(block, entries[i]);
      const bool has_data = is_data(block, entries[i] != 0);
      is_there = is_there && !has_data && entries[i] == 0;
      if (!has_data) continue;
      entries[i] = encoding_journal::entry_for(block.encoded);
      add_each(block.encoded, block.keys);
    }
    return is_there;
  }

  void restore(const piece& block, entry recorded) const {
    if (encoding_journal::restore(block.encoded, block.keys, recorded)) return;
    throw invalid_argument(fmt::format(
        "from node {} on, {} is neither the data that an earlier run saw nor its encoding with {}. "
        "Put those files back, or remove {} if it is damaged or the replica is unsealed anew",
        block.first, source(), with_.last_layer.name(), journal_.where().string()));
  }

  /// Otherwise it is sealed. A journal of release 0.1 may have recorded that for data, too.
  [[nodiscard]] bool is_data(const piece& block, bool is_recorded) const {
    const bool has_its_tree = !is_recorded && with_.earlier.shows_sealed_at(block.first);
    if (!has_its_tree && is_unsealed(with_.layout, block.encoded, block.keys)) return true;
    if (could_be_sealed(block.encoded, block.keys)) {
      require_a_witness(block);
      return false;
    }
    if (is_recorded || is_unsealed(with_.layout, block.encoded, block.keys)) return true;
    throw invalid_argument(fmt::format(
        "from node {} on, {} is neither unsealed data nor data that is encoded with {}: one of "
        "them is damaged or another sector's. {}",
        block.first, source(), with_.last_layer.name(), remedy()));
  }

  /// Something in the cache must be able to tell whether a sealed block is right.
  void require_a_witness(const piece& block) const {
    if (with_.earlier.knows_replica_at(block.first)) return;
    throw invalid_argument(fmt::format(
        "{}, so nothing shows whether {} is whole, which is sealed at node {}. Put one of them "
        "back, or tree-d, or give the data with --data. To take the replica as it is, first run "
        "with --tree-r-only",
        with_.earlier.what_is_missing_at(block.first), source(), block.first));
  }

  surroundings with_;
  encoding_journal journal_;
};

}  // namespace

std::unique_ptr<encoder> encode_in_place(const encoder::surroundings& with, const path& cache) {
  return std::make_unique<in_place_encoder>(with, cache);
}

}  // namespace weir::detail
