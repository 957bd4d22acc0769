#include <csignal>

#include "poseidon/fixture.hpp"
#include "support/command.hpp"

namespace weir::test {
namespace {

class tree_command : public testing::Test {
 protected:
  [[nodiscard]] outcome in_folder(const std::string& command) const {
    return shell("(cd '" + sector_.folder.string() + "' && " + command + ")");
  }

  [[nodiscard]] outcome tree(const std::string& arguments) const {
    return in_folder("'" WEIR_COMMAND "' tree " + arguments);
  }

  const std::string usual_ = "cache --sector-size 4KiB --replica sealed --device cpu";
  made_sector sector_{{4 * kib, std::nullopt}};
};

TEST_F(tree_command, prints_the_roots_as_json_or_with_where_the_time_went) {
  const auto found =
      tree("--device cpu,cpu cache --sector-size '4 kb' --replica sealed --json").json();
  const std::vector<node> roots = nodes_in(sector_.job.cache / "p_aux");
  EXPECT_EQ(found["comm_c"], hex_of(roots.at(0)));
  EXPECT_EQ(found["comm_r_last"], hex_of(roots.at(1)));
  EXPECT_EQ(found["comm_r"], hex_of(hash_plainly(roots)));
  EXPECT_EQ(found["hashes"], 128 + 2 * (2 * 9 + 1) + 1);
  EXPECT_GT(found["seconds"], 0);
  EXPECT_EQ(found["devices"], nlohmann::json({"cpu", "cpu"}));

  const outcome again = tree(usual_);
  EXPECT_THAT(again.out, HasSubstr("comm_r       " + found["comm_r"].get<std::string>()));
  EXPECT_THAT(again.out, HasSubstr("waiting for the device"));
  EXPECT_EQ(again.err, "");
}

TEST_F(tree_command, lotus_needs_nothing_but_its_own_variables) {
  const std::string lotus =
      "env -i ASAN_OPTIONS=detect_leaks=0 EXTSEAL_PC2_SECTOR_SIZE=4096 EXTSEAL_PC2_CACHE=cache ";
  const std::string command = "'" WEIR_COMMAND "' tree --lotus";
  expect_one_line(in_folder(lotus + command), 2, "EXTSEAL_PC2_SEALED");
  EXPECT_EQ(in_folder(lotus + "EXTSEAL_PC2_SEALED=sealed " + command).status, 0);
  const auto made = sector_.files();
  sector_.unseal();
  detail::build_sector(sector_.job, {poseidon::hasher(open("cpu"))});
  EXPECT_EQ(sector_.files(), made);
}

TEST_F(tree_command, tree_d_must_have_the_comm_d_that_lotus_passes) {
  sector_.add_data_tree();
  const auto with = [&](const node& comm_d) {
    write_file(sector_.folder / "pc1", nlohmann::json({{"comm_d", comm_d}}).dump());
    return in_folder(
        "EXTSEAL_PC2_SECTOR_SIZE=4096 EXTSEAL_PC2_CACHE=cache EXTSEAL_PC2_SEALED=sealed "
        "EXTSEAL_PC2_PC1OUT=$(base64 -w0 pc1) '" WEIR_COMMAND "' tree --lotus --device cpu");
  };
  expect_one_line(with({1}), 2, "tree-d.dat is of other data");
  const outcome right = with(nodes_in(sector_.job.cache / "sc-02-data-tree-d.dat").back());
  EXPECT_EQ(right.status, 0);
  EXPECT_EQ(right.err, "");
}

TEST_F(tree_command, tree_r_last_alone_reports_its_root) {
  const auto whole = tree(usual_ + " --json").json();
  fs::remove_all(sector_.job.cache);
  fs::create_directory(sector_.job.cache);
  const auto alone = tree(usual_ + " --tree-r-only --json").json();
  EXPECT_EQ(alone["comm_r_last"], whole["comm_r_last"]);
  EXPECT_FALSE(alone.contains("comm_r"));
  expect_one_line(tree(usual_ + " --tree-r-only --data unsealed"), 2, "excludes");
}

TEST_F(tree_command, bad_input_is_refused_before_anything_is_written) {
  const auto before = sector_.files();
  const std::string start = "cache --device cpu --sector-size 4KiB --replica ";
  expect_one_line(tree("cache --replica sealed"), 2, "--sector-size");
  expect_one_line(tree("cache --sector-size 8KiB --replica sealed"), 2, "the sizes are 2 KiB, 4");
  expect_one_line(tree(usual_ + " --layers 3"), 2, "2, 8 or 11 layers");
  expect_one_line(tree(usual_ + " --layers 11"), 2, "layer-3.dat: No such file");
  expect_one_line(tree(usual_ + " --rows-to-discard -1"), 2, "is not a count");
  expect_one_line(tree(usual_ + " --data missing"), 2, "cannot open missing");
  expect_one_line(tree(start + "cache/sc-02-data-layer-2.dat"), 2, "a file of the cache");
  expect_one_line(tree(start + "nowhere/sealed --data unsealed"), 2, "a folder that exists");
  EXPECT_EQ(sector_.files(), before);
  fs::copy(sector_.folder / "unsealed", sector_.folder / "sealed.partial");
  expect_one_line(tree(usual_ + " --data sealed.partial"), 2, "where the replica is drafted");

  fs::resize_file(sector_.job.cache / "sc-02-data-layer-2.dat", 4095);
  const auto short_layer = sector_.files();
  expect_one_line(tree(usual_), 2, "layer-2.dat has 4095 bytes, but the sector has 4096");
  EXPECT_EQ(sector_.files(), short_layer);
  write_file(sector_.job.cache / "sc-02-data-layer-3.dat", "");
  expect_one_line(tree(usual_), 2, "say how many with --layers");
}

TEST_F(tree_command, a_node_outside_the_field_is_bad_input_and_a_size_limit_a_failed_run) {
  const auto before = sector_.files();
  expect_one_line(in_folder("ulimit -f 2 && '" WEIR_COMMAND "' tree " + usual_), 1, "too large");
  EXPECT_EQ(sector_.files(), before);
  sector_.overwrite("sealed", 70, std::bit_cast<node>(detail::field_order));
  expect_one_line(tree(usual_), 2, "sealed: node 70 is not in the field");
}

/// With a sector of several batches.
class tree_process : public testing::Test {
 protected:
  void SetUp() override {
    if (sanitized) GTEST_SKIP() << "so large a sector takes too long under a sanitizer";
    sector_.emplace(detail::sector_layout(8 * mib, std::nullopt));
  }

  [[nodiscard]] outcome in_folder(const std::string& script) const {
    return shell("(cd '" + sector_->folder.string() + "'; " + script + ")");
  }

  /// Waits until a run has locked the cache.
  static constexpr const char* until_started =
      "until grep -q \":$(stat -c %i cache) \" /proc/locks || ! kill -0 $!; do :; done; ";
  const std::string weir_ = "'" WEIR_COMMAND "' tree --device cpu ";
  const std::string command_ = weir_ + "cache --sector-size 8MiB --replica sealed";
  std::optional<made_sector> sector_;
};

TEST_F(tree_process, the_rows_to_discard_come_from_the_flag_or_else_the_variable) {
  const std::string start = "FIL_PROOFS_ROWS_TO_DISCARD=3 " + command_ + " --tree-r-only";
  const fs::path tree = sector_->job.cache / "sc-02-data-tree-r-last.dat";
  EXPECT_EQ(in_folder(start).status, 0);
  EXPECT_EQ(fs::file_size(tree), 73 * sizeof(node));
  EXPECT_EQ(in_folder(start + " --rows-to-discard 4").status, 0);
  EXPECT_EQ(fs::file_size(tree), 9 * sizeof(node));
  expect_one_line(in_folder("FIL_PROOFS_ROWS_TO_DISCARD=two " + command_), 2, "is not a count");
}

TEST_F(tree_process, a_signal_ends_a_run_and_leaves_no_draft) {
  const auto before = sector_->files();
  for (const int number : {SIGTERM, SIGKILL}) {
    EXPECT_EQ(in_folder(command_ + " & " + until_started + "kill -" + std::to_string(number) +
                        " $!; wait $!")
                  .status,
              128 + number);
    EXPECT_EQ(sector_->files(), before);
  }
}

TEST_F(tree_process, under_lotus_a_run_ends_with_its_shell) {
  const auto before = sector_->files();
  const outcome ended = in_folder(
      "export EXTSEAL_PC2_SECTOR_SIZE=8388608 EXTSEAL_PC2_CACHE=cache EXTSEAL_PC2_SEALED=sealed; "
      "{ sh -c \"" +
      weir_ + "--lotus; true\" & " + until_started + "kill -9 $!; } 2>&1 | cat");
  EXPECT_THAT(ended.out, HasSubstr("the process that started this run has ended"));
  EXPECT_EQ(sector_->files(), before);
}

TEST_F(tree_process, a_run_that_is_killed_while_it_encodes_is_finished_by_the_next) {
  made_sector& sector = *sector_;
  sector.job.progress = [](detail::sector_pass pass, std::size_t) {
    if (pass == detail::sector_pass::encoding) std::raise(SIGKILL);
  };
  EXPECT_EXIT(detail::build_sector(sector.job, {poseidon::hasher(open("cpu"))}),
              testing::KilledBySignal(SIGKILL), "");
  ASSERT_EQ(in_folder("cmp -s sealed unsealed").status, 1);
  ASSERT_EQ(in_folder(command_).status, 0);
  const std::vector<node> data = nodes_in(sector.folder / "unsealed");
  const std::vector<node> keys = nodes_in(sector.job.cache / "sc-02-data-layer-2.dat");
  std::vector<node> expected(data.size());
  std::transform(data.begin(), data.end(), keys.begin(), expected.begin(), detail::add_nodes);
  EXPECT_TRUE(nodes_in(sector.job.replica) == expected);
  EXPECT_EQ(fs::file_size(sector.job.cache / "sc-02-data-tree-c.dat"), 9'586'976U);
  EXPECT_EQ(fs::file_size(sector.job.cache / "sc-02-data-tree-r-last.dat"), 18'720U);
}

}  // namespace
}  // namespace weir::test
