#include "support/files.hpp"
#include "support/fixtures.hpp"

namespace weir::test {
namespace {

using namespace std::string_literals;

TEST(trace_file, an_empty_or_foreign_one_is_refused_with_the_cause) {
  EXPECT_EQ(refusal_of(""), "the file is empty");
  EXPECT_EQ(refusal_of(gzipped(" \r\n")), "the file is empty");
  EXPECT_THAT(refusal_of("name,age\nx,1\n"), HasSubstr("line 1: not a PyTorch snapshot"));
  EXPECT_THAT(refusal_of("\x7f"
                         "ELF\0\0\"\xff"s),
              HasSubstr("not a PyTorch snapshot"));
  EXPECT_THAT(refusal_of(std::string(3 * mib, 'x')), HasSubstr("not a PyTorch snapshot"));
  EXPECT_THAT(refusal_of("version https://git-lfs.github.com/spec/v1\n"),
              HasSubstr("git lfs pull"));
  EXPECT_THAT(refusal_of("\xFF\xFEi\0d\0"s), HasSubstr("UTF-16"));
  EXPECT_THAT(refusal_of("PK\x03\x04"), HasSubstr("cannot be unpacked"));
}

TEST(trace_file, one_that_cannot_be_read_says_why) {
  const auto folder = std::filesystem::temp_directory_path();
  EXPECT_THAT([&] { detail::read_trace(folder); },
              ThrowsMessage<detail::bad_trace>(HasSubstr("directory")));
  EXPECT_THAT([&] { detail::read_trace(folder / "weir-no-such-file"); },
              ThrowsMessage<detail::bad_trace>(HasSubstr("No such file")));
}

TEST(trace_file, damaged_gzip_data_is_refused) {
  std::string packed = gzipped(rmm_log);
  for (std::size_t size = 4; size < packed.size(); ++size) {
    EXPECT_EQ(refusal_of(packed.substr(0, size)), "the gzip data is cut short");
  }
  packed[packed.size() - 6] ^= 1;  // in the checksum
  EXPECT_EQ(refusal_of(packed), "the gzip data is corrupt");
}

TEST(trace_file, gzip_members_are_joined) {
  EXPECT_EQ(trace_of(gzipped(rmm_log.substr(0, 50)) + gzipped(rmm_log.substr(50))).allocations, 3U);
}

TEST(trace_file, one_past_the_size_limit_is_refused_unread) {
  const temporary_file sparse(rmm_log);
  std::filesystem::resize_file(sparse.path(), 2 * gib + 1);
  EXPECT_THAT([&] { detail::read_trace(sparse.path()); },
              ThrowsMessage<detail::bad_trace>(HasSubstr("limit of 2 GiB")));
}

TEST(trace_file, one_that_unpacks_without_end_is_refused_early) {
  const std::string member = gzipped(std::string(16 * mib, ' '));
  std::string packed = gzipped("id,lower,upper,size\n");
  for (int i = 0; i < 1000; ++i) packed += member;
  EXPECT_THAT(refusal_of(packed), HasSubstr("limit of 500 times its size"));
}

}  // namespace
}  // namespace weir::test
