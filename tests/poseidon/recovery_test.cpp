// A sector is never lost, and its replica is encoded exactly once.

#include "poseidon/disk.hpp"
#include "poseidon/fixture.hpp"
#include "sector/file.hpp"
#include "sector/journal.hpp"

namespace weir::test {
namespace {

class recovery : public testing::Test {
 protected:
  void SetUp() override {
    run();
    finished_ = sector_.files();
    sector_.unseal();
  }

  void run() const { detail::build_sector(sector_.job, {host_}); }

  /// False if it has finished all the same.
  [[nodiscard]] bool cut_short(std::size_t calls_before) const {
    const failing_disk disk(calls_before);
    try {
      run();
      return false;
    } catch (const error& failure) {
      EXPECT_THAT(failure.what(), HasSubstr("No space left"));
      return true;
    }
  }

  void cut_at_each_call(const std::function<void()>& set_up) {
    std::size_t calls = 0;
    for (; set_up(), cut_short(calls); calls += sanitized ? 17 : 1) {
      if (fs::exists(sector_.job.cache / "p_aux")) {
        EXPECT_THAT(sector_.files(), testing::IsSupersetOf(finished_));
      }
      (void)cut_short(calls * 7 % 60);
      run();
      ASSERT_EQ(sector_.files(), finished_) << "cut after " << calls << " calls";
    }
    EXPECT_GT(calls, 30U);
  }

  /// Some of the replica is encoded then, and some is not.
  void cut_halfway() const {
    const std::string data = read_file(sector_.job.replica);
    for (std::size_t calls = 0; read_file(sector_.job.replica) == data; ++calls) {
      ASSERT_TRUE(cut_short(calls));
    }
  }

  poseidon::hasher host_{open("cpu")};
  made_sector sector_{{4 * kib, std::nullopt}};
  std::map<std::string, std::string> finished_;
};

TEST_F(recovery, a_run_in_place_may_be_cut_at_any_call_and_so_may_the_next) {
  cut_at_each_call([&] { sector_.unseal(); });
}

TEST_F(recovery, so_may_a_run_from_a_data_file) {
  sector_.job.data = sector_.folder / "unsealed";
  cut_at_each_call([&] { sector_.unseal(); });
}

TEST_F(recovery, so_may_a_run_from_tree_d_where_drafts_have_names) {
  const named_drafts as_on_a_network;
  sector_.add_data_tree();
  finished_["sc-02-data-tree-d.dat"] = sector_.files().at("sc-02-data-tree-d.dat");
  cut_at_each_call([&] {
    sector_.unseal();
    sector_.add_data_tree();
  });
}

TEST_F(recovery, so_may_a_run_after_success) {
  run();
  cut_at_each_call([] {});
}

TEST_F(recovery, a_replica_that_was_unsealed_anew_is_encoded_again) {
  cut_halfway();
  for (int i = 0; i < 2; ++i) {
    write_file(sector_.job.replica, read_file(sector_.folder / "unsealed"));
    run();
    EXPECT_EQ(sector_.files(), finished_);
  }
}

TEST_F(recovery, one_that_has_changed_in_another_way_is_refused_and_left_alone) {
  cut_halfway();
  sector_.overwrite("sealed", 3, {});
  const auto before = sector_.files();
  EXPECT_THAT([&] { run(); }, ThrowsMessage<invalid_argument>(HasSubstr("neither the data")));
  EXPECT_EQ(sector_.files(), before);
}

TEST_F(recovery, data_that_changes_between_the_passes_is_not_encoded) {
  sector_.job.progress = [&](detail::sector_pass, std::size_t done) {
    if (done == sector_.job.layout.nodes) sector_.flip_bit("sealed", 0);
  };
  EXPECT_THAT([&] { run(); }, ThrowsMessage<error>(HasSubstr("has changed since it was hashed")));
  EXPECT_EQ(nodes_in(sector_.job.replica)[1], nodes_in(sector_.folder / "unsealed")[1]);
  EXPECT_FALSE(fs::exists(sector_.job.cache / "p_aux"));
}

TEST_F(recovery, a_second_run_at_the_same_time_is_refused) {
  const detail::file other(sector_.job.cache, 0);
  ASSERT_TRUE(other.try_lock());
  EXPECT_THAT([&] { run(); }, ThrowsMessage<error>(HasSubstr("another run")));
}

// A later version of weir may have to finish what this one began.
TEST_F(recovery, the_journal_keeps_its_format) {
  const detail::sector_layout layout = layout_of(512, 2, 1);
  detail::encoding_journal journal(sector_.job.cache, layout);
  journal.prepare();
  journal.record(std::array{detail::encoding_journal::entry_for(std::vector<node>(128))}, 256);
  journal.publish();
  EXPECT_EQ(hex_of(nodes_in(sector_.job.cache / "weir-encoding-v1.journal").at(0)),
            std::string(32, '0') + "bb89c648e16fd793" + std::string(16, '0'));
}

}  // namespace
}  // namespace weir::test
