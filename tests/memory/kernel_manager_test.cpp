#include "support/fixtures.hpp"

namespace weir::test {
namespace {

struct manager : on_sim {
  kernel_manager kernels{3};
  kernel_context context{work, memory};
};

struct scaler {
  explicit scaler(int factor) : factor(factor) {}
  int& setup(const kernel_context&, std::unique_ptr<int> more) { return factor += *more; }
  [[nodiscard]] int run(const kernel_context&, int value) const { return factor * value; }
  int factor;
};

/// Runs whatever it is given.
struct errand {
  static void run(const kernel_context& context, const auto& body) { body(context); }
};

TEST_F(manager, an_instance_is_made_once_and_keeps_its_state_and_address) {
  const scaler& made = kernels.instance<scaler>(1, 2);
  EXPECT_EQ(&kernels.setup<scaler>(1, context, std::make_unique<int>(3)), &made.factor);
  kernels.resize(100);
  EXPECT_EQ(&kernels.instance<scaler>(1, 99), &made);
  EXPECT_EQ(kernels.run<scaler>(1, context, 10), 50);
  EXPECT_EQ(driver().all_calls(), 1U) << "only the stream was made";
}

TEST_F(manager, a_wrong_index_or_type_names_both_sides) {
  EXPECT_THAT([&] { kernels.instance<errand>(3); },
              ThrowsMessage<invalid_argument>(HasSubstr("instance 3 in a manager of size 3")));
  EXPECT_THAT([&] { (void)kernels.run<scaler>(0, context, 1); },
              ThrowsMessage<invalid_argument>(HasSubstr("scaler has no default constructor")));
  kernels.instance<errand>(0);
  EXPECT_THAT([&] { kernels.instance<scaler>(0, 1); },
              ThrowsMessage<invalid_argument>(
                  testing::ContainsRegex("instance 0 is a .*errand, but is used as a .*scaler")));
}

TEST_F(manager, each_run_has_a_fresh_scratchpad_that_goes_also_when_the_kernel_throws) {
  const auto failing = [&](const kernel_context& inner) {
    EXPECT_EQ(memory.stats().live_bytes, 0U);
    inner.stream().fill(inner.scratch().allocate(memory::device, mib), 1);
    EXPECT_EQ(memory.stats().live_bytes, mib);
    throw std::range_error("the kernel's own");
  };
  EXPECT_THROW(kernels.run<errand>(0, context, failing), std::range_error);
  EXPECT_THROW(kernels.run<errand>(0, context, failing), std::range_error);
  EXPECT_THAT([&] { (void)context.scratch(); },
              ThrowsMessage<invalid_argument>(HasSubstr("has no scratchpad")));
  EXPECT_EQ(&detail::access::state(context.stream()), &detail::access::state(work));
}

TEST_F(manager, a_scratchpad_that_the_caller_brings_is_used_and_kept_by_nested_runs_too) {
  scratchpad own(work, memory);
  const auto asking = [](const kernel_context& inner) {
    inner.stream().fill(inner.scratch().allocate(memory::device, mib), 1);
  };
  kernels.run<errand>(0, kernel_context(own), [&](const kernel_context& inner) {
    EXPECT_EQ(&inner.scratch(), &own);
    asking(inner);
    kernels.run<errand>(1, inner, asking);
  });
  EXPECT_EQ(memory.stats().live_bytes, 2 * mib);
}

TEST_F(manager, a_context_without_a_stream_runs_host_kernels_and_refuses_the_device) {
  kernels.run<errand>(0, {}, [](const kernel_context& inner) {
    inner.scratch().allocate<int>(memory::host, 1 << 20).as<int>().back() = 1;
    EXPECT_THAT([&] { (void)inner.scratch().allocate(memory::device, 1); },
                ThrowsMessage<invalid_argument>(HasSubstr("needs a stream")));
    EXPECT_THAT([&] { (void)inner.stream(); },
                ThrowsMessage<invalid_argument>(HasSubstr("has no stream")));
  });
}

}  // namespace
}  // namespace weir::test
