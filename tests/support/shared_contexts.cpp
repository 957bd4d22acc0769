#include "support/shared_contexts.hpp"

#include <cstdlib>
#include <set>
#include <utility>

#include "backends/cuda/device.hpp"
#include "support/drivers.hpp"
#include "support/fixtures.hpp"

namespace weir::test {
namespace {

std::set<detail::cu::ordinal>& gpus_with_a_shared_context() {
  static std::set<detail::cu::ordinal> all;
  return all;
}

bool has_a_primary_context(detail::cu::ordinal gpu) {
  unsigned flags = 0;
  int active = 0;
  EXPECT_EQ(detail::cuda_api().cuDevicePrimaryCtxGetState(gpu, &flags, &active),
            detail::cu::success);
  return active != 0;
}

/// So the last test is held to closing its device, as each is where contexts are not shared.
struct ends_shared_contexts : testing::Environment {
  void TearDown() override { end_shared_contexts(); }
};

[[maybe_unused]] const auto* const at_the_end =
    testing::AddGlobalTestEnvironment(new ends_shared_contexts);

}  // namespace

bool contexts_are_shared() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no test changes it
  return stand_in() == nullptr || std::getenv("WEIR_TESTS_SHARE_CONTEXTS") != nullptr;
}

void share_context(const device& opened) {
  if (detail::backend_of(opened) != detail::backend_kind::cuda || !contexts_are_shared()) return;
  const detail::cu::ordinal gpu = detail::cuda_device_of(opened).gpu();
  if (!gpus_with_a_shared_context().insert(gpu).second) return;
  detail::cu::context primary = nullptr;
  ASSERT_EQ(detail::cuda_api().cuDevicePrimaryCtxRetain(&primary, gpu), detail::cu::success);
}

void end_shared_contexts() {
  for (const detail::cu::ordinal gpu : std::exchange(gpus_with_a_shared_context(), {})) {
    EXPECT_EQ(detail::cuda_api().cuDevicePrimaryCtxRelease(gpu), detail::cu::success);
    EXPECT_TRUE(eventually([&] { return !has_a_primary_context(gpu); }))
        << "something keeps the device open";
  }
}

void expect_no_other_context() {
  if (stand_in() == nullptr) return;
  const std::size_t shared = gpus_with_a_shared_context().size();
  EXPECT_TRUE(eventually([&] { return stand_in()->contexts() == shared; }))
      << "something keeps the device open";
}

}  // namespace weir::test
