// One suite for every back end. To add one, name it in `backends`.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include "support/drivers.hpp"
#include "support/fixtures.hpp"
#include "support/metal.hpp"
#include "support/shared_contexts.hpp"

namespace weir::test {

/// The stand-in driver's second GPU has segments.
inline constexpr std::array<std::string_view, 9> backends{
    "cpu", "cuda", "cuda:1", "hip", "metal", "opencl", "sim", "sim_segments", "sycl"};

struct exclusion {
  std::string_view backend;
  std::string_view test;
  std::string_view reason;
};

inline constexpr std::array exclusions{
    exclusion{"opencl", "commands_work_on_pinned_memory",
              "a pinned buffer stays mapped, and OpenCL leaves commands on a mapped one undefined"},
    exclusion{"opencl", "the_host_and_commands_share_mapped",
              "OpenCL 1.2 has no buffer that is the host's and the kernels' at once"},
};

class conformance : public testing::TestWithParam<std::string_view> {
 protected:
  void SetUp() override {
    const std::string_view name = testing::UnitTest::GetInstance()->current_test_info()->name();
    for (const exclusion& each : exclusions) {
      if (each.backend == GetParam() && name.starts_with(each.test)) GTEST_SKIP() << each.reason;
    }
    if (GetParam() == "metal") metal_stand_in();
    try {
      opened_ =
          GetParam() == "sim_segments" ? sim::make_device({.page_bytes = 0}) : open(GetParam());
    } catch (const error& missing) {
      GTEST_SKIP() << missing.what();
    }
    share_context(gpu());
  }

  void TearDown() override {
    if (opened_ && opened_->info().name == "sim") {
      EXPECT_THAT(faults_after_running(*opened_), IsEmpty());
    }
    opened_.reset();
    if (GetParam() == "metal") expect_no_metal_objects();
    expect_no_other_context();
  }

  [[nodiscard]] const device& gpu() const { return *opened_; }

 private:
  std::optional<device> opened_;
};

}  // namespace weir::test
