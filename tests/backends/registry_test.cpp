#include "support/fixtures.hpp"

namespace weir::test {
namespace {

TEST(registry, a_name_that_is_no_device_is_an_invalid_argument) {
  for (const char* name : {"", "gpu", "opencl:", "opencl:x", "opencl:-1", "cpu:0:0"}) {
    EXPECT_THROW((void)open(name), invalid_argument) << name;
  }
}

TEST(registry, a_missing_device_is_an_error_with_the_reason) {
  EXPECT_THAT([] { (void)open("cpu:1"); },
              ThrowsMessage<error>(HasSubstr("the last one is cpu:0")));
  EXPECT_THAT([] { (void)open("opencl:99"); },
              ThrowsMessage<error>(HasSubstr("cannot open opencl:99")));
}

TEST(registry, everything_listed_opens_and_nothing_else_does) {
  const device_list found = list_devices();
  for (const device_info& each : found.devices) EXPECT_EQ(open(each.name).info().name, each.name);
  for (const unavailable_backend& each : found.unavailable) {
    EXPECT_THAT([&] { (void)open(each.name); }, ThrowsMessage<error>(HasSubstr(each.reason)));
  }
}

TEST(registry, the_best_device_is_a_real_one_and_is_shared) {
  const device best = open();
  EXPECT_NE(best.info().name, "sim");
  EXPECT_EQ(pool(best).allocate(8, open(best.info().name).make_stream()).size(), 8U);
}

}  // namespace
}  // namespace weir::test
