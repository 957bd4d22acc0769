// A refusal changes nothing, and names the file that is at fault.

#include "poseidon/fixture.hpp"

namespace weir::test {
namespace {

/// A sector that has been sealed, with two rows of tree-r-last.
class sealed_sector : public testing::Test {
 protected:
  void SetUp() override {
    job().layout.rows_to_discard = 1;
    run();
    right_ = outputs();
  }

  detail::sector_job& job() { return sector_.job; }
  void run() { detail::build_sector(job(), {host_}); }
  [[nodiscard]] fs::path at(const std::string& name) const { return sector_.folder / name; }

  [[nodiscard]] std::vector<std::string> outputs() const {
    return {read_file(at("sealed")), read_file(at(p_aux)), read_file(at(tree_c)),
            read_file(at(tree_r))};
  }

  void expect_refusal(const std::string& pattern) {
    const auto before = sector_.files();
    EXPECT_THAT([&] { run(); }, ThrowsMessage<invalid_argument>(testing::ContainsRegex(pattern)));
    EXPECT_EQ(sector_.files(), before);
  }

  void expect_mended() {
    run();
    EXPECT_TRUE(outputs() == right_);
  }

  static constexpr const char* p_aux = "cache/p_aux";
  static constexpr const char* tree_c = "cache/sc-02-data-tree-c.dat";
  static constexpr const char* tree_d = "cache/sc-02-data-tree-d.dat";
  static constexpr const char* tree_r = "cache/sc-02-data-tree-r-last.dat";
  poseidon::hasher host_{open("cpu")};
  made_sector sector_{layout_of(512, 2, 1)};
  std::vector<std::string> right_;
};

TEST_F(sealed_sector, its_p_aux_is_enough_to_mend_its_trees) {
  fs::remove(at(tree_r));
  expect_mended();
  sector_.flip_bit(tree_r, 8 * sizeof(node));
  fs::resize_file(at(tree_c), 100);
  expect_mended();
}

TEST_F(sealed_sector, so_is_a_tree_r_last_for_other_rows_to_discard) {
  job().layout.rows_to_discard = 0;
  run();
  fs::remove(at(p_aux));
  job().layout.rows_to_discard = 1;
  expect_mended();
}

TEST_F(sealed_sector, without_either_a_damaged_tree_is_blamed_and_the_advice_works) {
  fs::remove(at(p_aux));
  sector_.flip_bit(tree_r, 8 * sizeof(node));
  expect_refusal("tree-r-last.dat is damaged and p_aux is missing.*--tree-r-only");
  job().tree_r_only = true;
  run();
  job().tree_r_only = false;
  expect_mended();
}

TEST_F(sealed_sector, a_flipped_bit_is_blamed_on_the_replica_and_mended_from_tree_d) {
  sector_.flip_bit("sealed", 9000);
  expect_refusal("comm_r_last in .*p_aux no longer matches .*/sealed[.] Put a good copy");
  job().tree_r_only = true;
  expect_refusal("p_aux no longer matches .*/sealed");
  job().tree_r_only = false;
  fs::remove(at(p_aux));
  expect_refusal("tree-r-last.dat no longer matches .*/sealed");
  sector_.add_data_tree();
  expect_mended();
}

TEST_F(sealed_sector, changed_layers_are_blamed_on_the_layers) {
  sector_.add_data_tree();
  sector_.flip_bit("cache/sc-02-data-layer-1.dat", 5);
  expect_refusal("comm_c in .*p_aux no longer matches the layers");
  fs::remove(at(p_aux));
  expect_refusal("tree-c.dat no longer matches the layers");
}

TEST_F(sealed_sector, a_p_aux_that_alone_differs_is_blamed_and_kept) {
  sector_.flip_bit(p_aux, 40);
  expect_refusal("p_aux is damaged or another sector's");
  fs::resize_file(at(p_aux), 65);
  expect_refusal("p_aux has 65 bytes");
  fs::resize_file(at(p_aux), 40);
  expect_mended();
}

TEST_F(sealed_sector, a_damaged_or_foreign_tree_d_is_blamed) {
  for (const std::size_t byte : {0, 16383, 16384, 32735}) {
    sector_.add_data_tree();
    sector_.flip_bit(tree_d, byte);
    expect_refusal("tree-d.dat is damaged");
  }
  fs::resize_file(at(tree_d), 16384);
  expect_refusal("tree-d.dat has 16384 bytes");
  sector_.add_data_tree();
  job().comm_d = node{1};
  expect_refusal("tree-d.dat is of other data");
}

TEST_F(sealed_sector, tree_d_mends_any_replica_that_the_cache_knows) {
  sector_.add_data_tree();
  const made_sector other(job().layout, 2);
  for (const std::string& held : {read_file(other.job.replica), std::string(100, 'x')}) {
    write_file(at("sealed"), held);
    expect_mended();
  }
  fs::remove(at("sealed"));
  expect_mended();
}

TEST_F(sealed_sector, but_not_what_may_be_another_sector_unless_comm_d_is_known) {
  sector_.unseal();
  sector_.add_data_tree();
  write_file(at("sealed"), read_file(made_sector(job().layout, 2).job.replica));
  expect_refusal("sealed holds neither the data in .*tree-d.dat .* may be another sector's");
  job().comm_d = nodes_in(at(tree_d)).back();
  expect_mended();
}

TEST_F(sealed_sector, the_data_is_never_written) {
  job().data = at("sealed");
  job().replica = at("unsealed");
  expect_refusal("sealed is not unsealed data. Were --data and --replica swapped");
  job().data = at("unsealed");
  fs::create_symlink(at("unsealed"), at("soft"));
  fs::create_hard_link(at("unsealed"), at("hard"));
  for (const char* name : {"unsealed", "soft", "hard"}) {
    job().replica = at(name);
    expect_refusal("are one file");
  }
}

TEST_F(sealed_sector, data_that_is_not_that_of_tree_d_is_blamed) {
  sector_.unseal();
  sector_.add_data_tree();
  sector_.flip_bit("unsealed", 5000);
  job().data = at("unsealed");
  expect_refusal("from node 128 on, .*unsealed is not the data in");
}

// The sample cannot find this in a large sector.
TEST(data_tree, a_block_that_the_replica_does_not_confirm_is_always_hashed) {
  if (sanitized) GTEST_SKIP() << "so large a sector takes too long under a sanitizer";
  const made_sector sector({8 * mib, std::nullopt});
  const poseidon::hasher host(open("cpu"));
  for (const std::size_t block : {0, 1, 2}) {
    sector.add_data_tree();
    sector.flip_bit("cache/sc-02-data-tree-d.dat", block * 4096);
    EXPECT_THAT([&] { detail::build_sector(sector.job, {host}); },
                ThrowsMessage<invalid_argument>(HasSubstr("tree-d.dat is damaged")));
  }
}

TEST_F(sealed_sector, a_layer_with_zeros_is_refused_though_nothing_else_could_tell) {
  for (const std::string layer : {"cache/sc-02-data-layer-1.dat", "cache/sc-02-data-layer-2.dat"}) {
    const std::string good = read_file(at(layer));
    for (const auto& [first, end] :
         {std::pair(0, 512), {0, 128}, {256, 272}, {128, 512}, {511, 512}}) {
      sector_.unseal();
      for (int i = first; i < end; ++i) sector_.overwrite(layer, i, node());
      expect_refusal(layer.substr(6) + " has zeros from node " + std::to_string(first));
      write_file(at(layer), good);
    }
  }
  expect_mended();
}

TEST_F(sealed_sector, layers_of_nothing_but_zeros_are_a_trial_and_with_one_label_they_are_not) {
  sector_.unseal();
  for (const char* layer : {"cache/sc-02-data-layer-1.dat", "cache/sc-02-data-layer-2.dat"})
    write_file(at(layer), std::string(512 * sizeof(node), 0));
  sector_.flip_bit("cache/sc-02-data-layer-2.dat", 400 * sizeof(node));
  expect_refusal("layer-2.dat has zeros from node 0");
  sector_.flip_bit("cache/sc-02-data-layer-2.dat", 400 * sizeof(node));
  run();
  EXPECT_EQ(read_file(at("sealed")), read_file(at("unsealed")));
}

}  // namespace
}  // namespace weir::test
