// Whatever state a cache is in, a run gives the right sector, or refuses and changes nothing.

#include <cstring>

#include "poseidon/fixture.hpp"
#include "sector/journal.hpp"

namespace weir::test {
namespace {

using file_set = std::map<std::string, std::string>;  // contents by path in the sector's folder

const std::string tree_d_path = "cache/sc-02-data-tree-d.dat";
const std::string journal_path = "cache/weir-encoding-v1.journal";

file_set read_all(const fs::path& folder) {
  file_set all;
  for (const auto& each : fs::recursive_directory_iterator(folder)) {
    if (each.is_regular_file()) all[fs::relative(each, folder)] = read_file(each);
  }
  return all;
}

/// Every file that a finished sector can have, with a journal of all its blocks.
file_set finished_files(const made_sector& sector, const poseidon::hasher& host, int data_byte) {
  const detail::sector_layout& layout = sector.job.layout;
  if (data_byte >= 0) {
    std::string data(layout.bytes(), static_cast<char>(data_byte));
    for (std::size_t top = 31; top < data.size(); top += 32) data[top] &= 0x3F;
    write_file(sector.folder / "unsealed", data);
    sector.unseal();
  }
  sector.add_data_tree();
  detail::build_sector(sector.job, {host});
  file_set all = read_all(sector.folder);
  const std::vector<node> data = nodes_in(sector.folder / "unsealed");
  for (std::size_t at = 0; at < data.size(); at += layout.block_nodes()) {
    const auto entry =
        detail::encoding_journal::entry_for(std::span(data).subspan(at, layout.block_nodes()));
    all[journal_path].append(std::bit_cast<std::array<char, 8>>(entry).data(), 8);
  }
  return all;
}

enum class harm { none, missing, cut, stale, flipped, zeroed };

/// One state of a sector's files, drawn from a seed.
class cache_state {
 public:
  cache_state(const file_set& right, const file_set& stale, std::uint64_t seed)
      : files(right), right_(right), stale_(stale), random_(seed) {
    encode_partly();
    std::string& journal = files[journal_path];
    std::fill(journal.begin() + std::ssize(journal) / 2 * static_cast<int>(random_() % 3),
              journal.end(), 0);
    const bool has_outputs = random_() % 3 != 0;
    for (const auto& [name, contents] : right) {
      const bool is_input = name.find("layer") != std::string::npos || name == "unsealed";
      const bool is_optional = name == tree_d_path || name == journal_path;
      if (is_optional ? random_() % 2 == 0 : !has_outputs && !is_input && name != "sealed") {
        apply(name, harm::missing);
      } else if (random_() % (is_input                                  ? 16
                              : name.find("tree-") != std::string::npos ? 8
                                                                        : 4) ==
                 0) {
        apply(name, static_cast<harm>(1 + random_() % 5));
      }
    }
    uses_data = random_() % 5 == 0;
  }

  /// Otherwise an input is wrong in a way that nothing in the cache can show.
  [[nodiscard]] bool can_be_told() const {
    if (is_whole("cache/p_aux")) return true;
    const auto looks_whole = [&](const std::string& name) { return harm_to(name) > harm::cut; };
    if (looks_whole("cache/sc-02-data-layer-1.dat") || looks_whole("cache/sc-02-data-layer-2.dat"))
      return false;
    if (is_whole(tree_d_path)) return true;
    if (uses_data) return !looks_whole("unsealed");
    if (harm_to(tree_d_path) ==
        harm::stale) {  // and zeros look like a file that is yet to be written
      return is_whole("sealed") && files.at("sealed").find_first_not_of('\0') != std::string::npos;
    }
    return harm_to("sealed") <= harm::cut || (is_sealed_ && harm_to("sealed") == harm::flipped);
  }

  /// Whether all that is needed is there, and nothing speaks against it.
  [[nodiscard]] bool must_succeed() const {
    const bool has_p_aux = is_whole("cache/p_aux");
    for (const auto& [name, done] : harms_) {
      const bool is_tree = name.find("tree-") != std::string::npos && name != tree_d_path;
      if (name.find("layer") != std::string::npos || (name == "unsealed" && uses_data))
        return false;
      if (name == "cache/p_aux" && done > harm::cut) return false;
      if (name == tree_d_path && done != harm::missing) return false;
      if (done == harm::stale && !has_p_aux && (is_tree || name == "sealed")) return false;
    }
    return is_whole(tree_d_path) || (has_p_aux && !is_torn_ && harm_to("sealed") == harm::none &&
                                     harm_to(journal_path) <= harm::cut);
  }

  [[nodiscard]] std::string describe() const {
    std::string text = uses_data ? "with --data" : "without --data";
    for (const auto& [name, done] : harms_) {
      text +=
          ", " + name + " " +
          std::array{"", "missing", "cut", "stale", "flipped", "zeroed"}.at(static_cast<int>(done));
    }
    return text;
  }

  file_set files;
  bool uses_data = false;

 private:
  /// Leaves the replica encoded up to some point, which may be inside a block.
  void encode_partly() {
    const std::string& data = right_.at("unsealed");
    const std::size_t choice = random_() % 4;
    const std::size_t step = choice == 2 ? 4096 : 512;
    const std::size_t end =
        choice < 2 ? choice * data.size() : random_() % data.size() / step * step;
    files["sealed"].replace(end, data.size(), data, end);
    is_sealed_ = end == data.size();
    is_torn_ = end % 4096 != 0 && !is_sealed_;
  }

  void apply(const std::string& name, harm done) {
    std::string& bytes = files[name];
    const std::size_t at = random_() % bytes.size();
    harms_[name] = done;
    if (done == harm::cut) bytes.resize(at);
    if (done == harm::stale) bytes = stale_.at(name);
    if (done == harm::flipped) bytes[at] = static_cast<char>(bytes[at] ^ 1 << random_() % 8);
    if (done == harm::zeroed) std::memset(&bytes[at / 32 * 32], 0, bytes.size() - at / 32 * 32);
    if (done == harm::missing) files.erase(name);
  }

  [[nodiscard]] harm harm_to(const std::string& name) const {
    return harms_.contains(name) ? harms_.at(name) : harm::none;
  }

  [[nodiscard]] bool is_whole(const std::string& name) const { return harm_to(name) == harm::none; }

  const file_set& right_;
  const file_set& stale_;
  std::mt19937_64 random_;
  std::map<std::string, harm> harms_;
  bool is_sealed_ = false;
  bool is_torn_ = false;
};

struct sector_kind {
  const char* name;
  std::size_t nodes;
  std::size_t base_trees;
  int data_byte;  ///< Or -1 for random data.
};

class cache_states : public testing::TestWithParam<sector_kind> {};

INSTANTIATE_TEST_SUITE_P(of, cache_states,
                         testing::Values(sector_kind{"two_small_trees", 128, 2, -1},
                                         sector_kind{"random_data", 512, 1, -1},
                                         sector_kind{"zeros", 512, 1, 0},
                                         sector_kind{"full_bytes", 128, 2, 255}),
                         [](const auto& info) { return std::string(info.param.name); });

TEST_P(cache_states, a_run_gives_the_right_sector_or_refuses_and_changes_nothing) {
  const poseidon::hasher host(open("cpu"));
  detail::sector_layout layout = layout_of(GetParam().nodes, 2, GetParam().base_trees);
  layout.rows_to_discard = 1;
  made_sector sector(layout);
  const file_set right = finished_files(sector, host, GetParam().data_byte);
  const file_set stale = finished_files(made_sector(layout, 2), host, -1);

  std::size_t mended = 0;
  std::size_t refused = 0;
  for (std::uint64_t seed = 0; seed < repeats(1000) && !HasFailure(); ++seed) {
    const cache_state state(right, stale, seed);
    if (!state.can_be_told()) continue;
    SCOPED_TRACE(testing::Message() << "seed " << seed << ", " << state.describe());
    for (const auto& [name, contents] : right) fs::remove(sector.folder / name);
    for (const auto& [name, contents] : state.files) write_file(sector.folder / name, contents);
    sector.job.data = state.uses_data ? std::optional(sector.folder / "unsealed") : std::nullopt;
    try {
      detail::build_sector(sector.job, {host});
      file_set expected = right;
      expected.erase(journal_path);
      for (const std::string& input : {tree_d_path, std::string("unsealed")}) {
        expected.erase(input);
        if (state.files.contains(input)) expected[input] = state.files.at(input);
      }
      EXPECT_TRUE(read_all(sector.folder) == expected);
      ++mended;
    } catch (const invalid_argument& refusal) {
      EXPECT_TRUE(read_all(sector.folder) == state.files) << refusal.what();
      EXPECT_THAT(refusal.what(), HasSubstr(sector.folder.string()));
      EXPECT_FALSE(state.must_succeed()) << refusal.what();
      ++refused;
    }
  }
  EXPECT_GT(std::min(mended, refused), repeats(1000) / 10);
}

}  // namespace
}  // namespace weir::test
