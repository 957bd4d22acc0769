#include <weir/sector.h>

#include "poseidon/fixture.hpp"

namespace weir::test {
namespace {

class sector_from_c : public testing::Test {
 protected:
  void SetUp() override {
    weir_device* device = nullptr;
    ASSERT_EQ(weir_device_open("cpu", &device), WEIR_OK);
    ASSERT_EQ(weir_hasher_create(device, &hasher_), WEIR_OK);
    weir_device_destroy(device);
    options_.struct_size = sizeof(options_);
    options_.cache = sector_.job.cache.c_str();
    options_.replica = sector_.job.replica.c_str();
    options_.sector_bytes = 4 * kib;
  }

  void TearDown() override { weir_hasher_destroy(hasher_); }
  weir_status build() { return weir_sector_build(&hasher_, 1, &options_, &roots_); }

  made_sector sector_{{4 * kib, std::nullopt}};
  weir_hasher* hasher_ = nullptr;
  weir_sector_options options_{};
  weir_sector_roots roots_{};
};

TEST_F(sector_from_c, it_does_the_whole_job_and_tree_r_last_alone) {
  const detail::sector_result made =
      detail::build_sector(sector_.job, {poseidon::hasher(open("cpu"))});
  const auto expected = sector_.files();
  sector_.unseal();
  std::array<std::uint64_t, 2> done{};
  options_.user = done.data();
  options_.progress = [](void* user, int pass, std::uint64_t bytes) {
    static_cast<std::uint64_t*>(user)[pass] = bytes;
    return 0;
  };
  ASSERT_EQ(build(), WEIR_OK) << weir_last_error();
  EXPECT_EQ(sector_.files(), expected);
  EXPECT_THAT(done, Each(4 * kib));
  EXPECT_EQ(std::to_array(roots_.comm_c), made.comm_c);
  EXPECT_EQ(std::to_array(roots_.comm_r), made.comm_r);

  fs::remove(sector_.job.cache / "sc-02-data-layer-1.dat");
  options_.tree_r_only = 1;
  ASSERT_EQ(build(), WEIR_OK) << weir_last_error();
  EXPECT_EQ(std::to_array(roots_.comm_r_last), made.comm_r_last);
  EXPECT_EQ(std::to_array(roots_.comm_r), node());
}

TEST_F(sector_from_c, a_refusal_or_a_cancelled_run_changes_nothing) {
  sector_.add_data_tree();
  const auto before = sector_.files();
  EXPECT_EQ(weir_sector_build(&hasher_, 1, nullptr, &roots_), WEIR_INVALID_ARGUMENT);
  EXPECT_EQ(weir_sector_build(&hasher_, 0, &options_, &roots_), WEIR_INVALID_ARGUMENT);
  const node other{1};
  options_.comm_d = other.data();
  EXPECT_EQ(build(), WEIR_INVALID_ARGUMENT);
  EXPECT_THAT(weir_last_error(), HasSubstr("comm_d"));
  options_.comm_d = nullptr;
  options_.progress = [](void*, int, std::uint64_t) { return 7; };
  EXPECT_EQ(build(), WEIR_ERROR);
  EXPECT_THAT(weir_last_error(), HasSubstr("ended the run with 7"));
  EXPECT_EQ(sector_.files(), before);
}

}  // namespace
}  // namespace weir::test
