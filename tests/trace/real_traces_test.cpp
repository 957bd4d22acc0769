// Public traces of real programs. They are not part of the project, and are read where they lie.

#include <fstream>

#include <fmt/core.h>

#include "support/fixtures.hpp"
#include "trace/replay.hpp"

namespace weir::test {
namespace {

struct real_traces : testing::Test {
  void SetUp() override {
    std::ifstream index(folder / "INDEX.csv");
    if (!index) GTEST_SKIP() << "there is no " << folder / "INDEX.csv";
    for (std::string row; std::getline(index, row);) rows.push_back(row);
    rows.erase(rows.begin());
  }

  static std::string file_of(const std::string& row) { return row.substr(0, row.find(',')); }

  std::filesystem::path folder = WEIR_TRACES;
  std::vector<std::string> rows;
};

TEST_F(real_traces, each_gives_its_row_of_the_index) {
  for (const std::string& row : rows) {
    if (row.ends_with(",,")) {
      EXPECT_THAT([&] { detail::read_trace(folder / file_of(row)); },
                  ThrowsMessage<detail::bad_trace>(
                      testing::ContainsRegex("no addresses|no trace entries")));
      continue;
    }
    const detail::trace read = detail::read_trace(folder / file_of(row));
    const auto& reserved = read.recorded_peak_reserved_bytes;
    EXPECT_EQ(
        fmt::format("{},{},{},{},{},{},{},{},{},{},{}", file_of(row), name_of(read.format),
                    read.device, read.allocations, read.frees, read.unmatched_frees, read.streams,
                    read.peak_live_bytes, reserved ? std::to_string(*reserved) : "",
                    read.starts_empty(), read.ooms),
        row);
  }
}

TEST_F(real_traces, each_large_pytorch_trace_runs_verified_in_little_more_than_its_live_peak) {
  std::size_t replayed = 0;
  for (const std::string& row : rows) {
    if (row.ends_with(",,") || row.find(",static_csv,") != std::string::npos) continue;
    SCOPED_TRACE(row);
    const detail::trace read = detail::read_trace(folder / file_of(row));
    if (read.peak_live_bytes < 256 * mib) continue;
    const std::size_t percent = read.peak_live_bytes / 100;
    EXPECT_LE(detail::replay(read, open("sim")).stats.peak_held_bytes, 120 * percent);
    const auto tight =
        detail::replay(read, open("sim"), {.budget_bytes = 103 * percent, .verify = true});
    EXPECT_LE(tight.stats.peak_held_bytes, 103 * percent);
    ++replayed;
  }
  EXPECT_GE(replayed, 19U);
}

}  // namespace
}  // namespace weir::test
