#include <fcntl.h>

#include "poseidon/fixture.hpp"
#include "poseidon/scalar.hpp"
#include "sector/file.hpp"
#include "support/command.hpp"

namespace weir::test {
namespace {

using detail::build_sector;
using detail::tree_kind;

TEST_P(poseidon_on, the_real_sector_is_reproduced_byte_for_byte) {
  NEEDS_POSEIDON_DATA;
  const fs::path real = WEIR_POSEIDON_DATA "/real/2KiB";
  const made_sector sector({2 * kib, std::nullopt});
  for (const char* name : {"sc-02-data-layer-1.dat", "sc-02-data-layer-2.dat"}) {
    write_file(sector.job.cache / name, read_file(real / "input" / name));
  }
  write_file(sector.job.replica, read_file(real / "input/unsealed"));
  EXPECT_EQ(hex_of(build_sector(sector.job, {kernels()}).comm_r),
            known_answers()["real_sector"]["comm_r"].get<std::string>());
  EXPECT_EQ(read_file(sector.job.replica), read_file(real / "sealed"));
  for (const char* name : {"p_aux", "sc-02-data-tree-r-last.dat"}) {
    EXPECT_EQ(read_file(sector.job.cache / name), read_file(real / name)) << name;
  }
  EXPECT_EQ(
      detail::sector_layout(32 * gib, std::nullopt).t_aux("/data/1/store/cache/s-t02620-2010"),
      read_file(WEIR_POSEIDON_DATA "/real/32GiB/t_aux"));
}

TEST_P(poseidon_on, every_known_sector_has_the_known_files_and_no_others) {
  NEEDS_POSEIDON_DATA;
  for (const auto& known : known_answers()["sectors"]) {
    SCOPED_TRACE(known["name"]);
    if (sanitized && known["nodes"] > 128) continue;
    made_sector sector(layout_of(known["nodes"], known["layers"], known["base_trees"]),
                       known["seed"]);
    sector.job.layout.rows_to_discard = known["rows_to_discard"];
    EXPECT_EQ(hex_of(build_sector(sector.job, {kernels()}).comm_r),
              known["comm_r"].get<std::string>());
    nlohmann::json expected = known["output_sha256"];
    expected.update(known["input_sha256"]);
    EXPECT_EQ(nlohmann::json(sector.files()), expected);
  }
}

/// As a prover would, from the files alone.
node root_above(const made_sector& sector, tree_kind kind, std::size_t leaf) {
  const detail::sector_layout& layout = sector.job.layout;
  const auto tree_file = [&](std::size_t tree) {
    return nodes_in(sector.job.cache / layout.tree_name(kind, tree));
  };
  const std::size_t tree = leaf / 64;
  std::vector<node> rows = tree_file(tree);
  std::vector<node> roots;
  for (std::size_t i = 0; i < 16; ++i) roots.push_back(tree_file(i).back());
  if (kind == tree_kind::columns) {
    std::vector<node> column;
    for (std::size_t i = 0; i < layout.layers; ++i) {
      column.push_back(nodes_in(sector.job.cache / detail::sector_layout::layer_name(i)).at(leaf));
    }
    rows.at(leaf % 64) = hash_plainly(column);
    rows.at(64 + leaf % 64 / 8) = hash_plainly(std::span(rows).subspan(leaf % 64 / 8 * 8, 8));
    roots[tree] = hash_plainly(std::span(rows).subspan(64, 8));
  } else {
    const std::vector<node> replica = nodes_in(sector.job.replica);
    roots[tree] = detail::sector_layout::root_of(std::span(replica).subspan(tree * 64, 64));
  }
  return hash_plainly(
      std::array{hash_plainly(std::span(roots).first(8)), hash_plainly(std::span(roots).last(8))});
}

TEST_P(poseidon_on, inclusion_paths_of_a_32_kib_sector_lead_to_its_roots) {
  made_sector sector({32 * kib, 11});
  sector.job.data = sector.folder / "unsealed";
  fs::remove(sector.job.replica);
  const detail::sector_result made = build_sector(sector.job, {kernels()});
  EXPECT_EQ(nodes_in(sector.job.cache / "p_aux"), (std::vector{made.comm_c, made.comm_r_last}));
  for (const std::size_t leaf : {0, 63, 64, 777, 1023}) {
    EXPECT_EQ(root_above(sector, tree_kind::columns, leaf), made.comm_c) << leaf;
    EXPECT_EQ(root_above(sector, tree_kind::replica, leaf), made.comm_r_last) << leaf;
  }
  EXPECT_EQ(nodes_in(sector.job.replica).back(),
            detail::add_nodes(nodes_in(*sector.job.data).back(),
                              nodes_in(sector.job.cache / "sc-02-data-layer-11.dat").back()));
}

TEST_P(poseidon_on, the_files_do_not_depend_on_the_budget_or_on_how_many_devices_share_the_work) {
  made_sector sector(layout_of(sanitized ? 1024 : 8192, 2, 2));
  const poseidon::hasher host(open("cpu"));
  const detail::sector_result roomy = build_sector(sector.job, {host});
  const auto expected = sector.files();
  sector.unseal();
  EXPECT_EQ(build_sector(sector.job, {kernels(), host}).driver_allocations, 4U);
  EXPECT_EQ(sector.files(), expected);

  sector.unseal();
  sector.job.budget_bytes = GetParam() == "cuda" ? 2 * mib + 200 * kib : 250 * kib;
  const detail::sector_result tight = build_sector(sector.job, {kernels()});
  EXPECT_EQ(sector.files(), expected);
  EXPECT_LT(tight.batch_columns, roomy.batch_columns);
  EXPECT_LE(tight.peak_held_bytes, sector.job.budget_bytes);
  EXPECT_EQ(tight.driver_allocations, 2U);
  sector.job.budget_bytes = 10 * kib;
  EXPECT_THAT([&] { build_sector(sector.job, {kernels()}); },
              ThrowsMessage<invalid_argument>(HasSubstr("bytes at least")));
}

TEST_P(poseidon_on, a_device_that_hashes_wrongly_fails_the_run_and_changes_nothing) {
  const made_sector sector({4 * kib, std::nullopt});
  const poseidon::hasher host(open("cpu"));
  build_sector(sector.job, {host});
  const auto expected = sector.files();
  constexpr std::size_t first_key = sizeof(unsigned) * detail::poseidon_scalar::step_key;
  for (const auto& [arity, cause] : {std::pair{8, "in row 1"}, {2, "hash of column"}}) {
    sector.unseal();
    const auto unsealed = sector.files();
    work().fill(detail::access::state(kernels()).steps(arity).subspan(first_key, 4), 1);
    work().synchronize();
    EXPECT_THAT([&] { build_sector(sector.job, {kernels()}); },
                ThrowsMessage<error>(HasSubstr(cause)));
    EXPECT_EQ(sector.files(), unsealed);
    build_sector(sector.job, {host});
    EXPECT_EQ(sector.files(), expected);
  }
}

TEST_P(poseidon_on, a_node_outside_the_field_is_named_and_the_run_goes_on_once_it_is_mended) {
  const made_sector sector({16 * kib, std::nullopt});
  build_sector(sector.job, {kernels()});
  const auto expected = sector.files();
  for (const std::string name : {"cache/sc-02-data-layer-1.dat", "sealed"}) {
    sector.unseal();
    const node good = nodes_in(sector.folder / name).at(200);
    sector.overwrite(name, 200, std::bit_cast<node>(detail::field_order));
    const auto before = sector.files();
    EXPECT_THAT(
        [&] {
          build_sector(sector.job, {kernels(), kernels()});
        },
        ThrowsMessage<invalid_argument>(HasSubstr(name + ": node 200 is not in the field")));
    EXPECT_EQ(sector.files(), before);
    sector.overwrite(name, 200, good);
    build_sector(sector.job, {kernels()});
    EXPECT_EQ(sector.files(), expected);
  }
}

TEST(sector, tree_r_last_alone_is_that_of_the_whole_job_for_any_rows_to_discard) {
  const poseidon::hasher host(open("cpu"));
  made_sector sector(layout_of(1024, 2, 2));
  const node root = build_sector(sector.job, {host}).comm_r_last;
  const fs::path tree = sector.job.cache / "sc-02-data-tree-r-last-1.dat";
  const std::vector<node> replica = nodes_in(sector.job.replica);
  fs::remove_all(sector.job.cache);
  fs::create_directory(sector.job.cache);
  sector.job.tree_r_only = true;
  for (const auto& [discarded, length] : {std::pair{0, 73U}, {1, 9U}, {2, 1U}, {99, 1U}}) {
    sector.job.layout.rows_to_discard = discarded;
    EXPECT_EQ(build_sector(sector.job, {host}).comm_r_last, root);
    const std::vector<node> rows = nodes_in(tree);
    ASSERT_EQ(rows.size(), length);
    const std::size_t below = std::size_t{8} << 3 * std::min(discarded, 2);
    EXPECT_EQ(rows[0], detail::sector_layout::root_of(std::span(replica).subspan(512, below)));
    EXPECT_EQ(sector.files().size(), 4U);  // two trees, the replica and the data
  }
  EXPECT_EQ(nodes_in(sector.job.replica), replica);
}

TEST(sector, inputs_that_are_too_large_for_the_page_cache_leave_it) {
  made_sector sector(layout_of(4096, 2, 1));
  const detail::file layer(sector.job.cache / "sc-02-data-layer-1.dat", O_RDONLY);
  const std::string count = "fincore -nbo RES '" + layer.name() + "'";
  layer.sync();
  if (shell("dd iflag=nocache count=0 status=none if='" + layer.name() + "' && " + count +
            " | tr -d ' '")
          .out != "0\n") {
    GTEST_SKIP() << "this needs fincore, and a file system that has a disk";
  }
  const poseidon::hasher host(open("cpu"));
  build_sector(sector.job, {host});
  EXPECT_EQ(std::stoul(shell(count).out), layer.size());
  sector.job.page_cache_bytes = 0;
  build_sector(sector.job, {host});
  EXPECT_EQ(std::stoul(shell(count).out), 0U);
}

TEST(sector, a_driver_that_fails_at_any_call_stops_the_run_and_the_next_one_works) {
  if (stand_in() == nullptr) GTEST_SKIP() << "this test needs the stand-in driver";
  const made_sector sector({4 * kib, std::nullopt});
  const poseidon::hasher gpu(open("cuda"));
  build_sector(sector.job, {gpu});
  const auto expected = sector.files();
  int failures = 0;
  for (std::size_t calls = 0;; calls += sanitized ? 17 : 2) {
    sector.unseal();
    stand_in()->fail("", calls, 999);
    try {
      build_sector(sector.job, {gpu});
    } catch (const error&) {
      ++failures;
    }
    if (stand_in()->cancel_failure()) break;
    build_sector(sector.job, {gpu});
    ASSERT_EQ(sector.files(), expected) << calls;
  }
  EXPECT_GT(failures, 2);
}

}  // namespace
}  // namespace weir::test
