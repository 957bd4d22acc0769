// Residency on the operating system's own pages.

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "memory/pool/pool_state.hpp"
#include "os/host_pages.hpp"
#include "support/command.hpp"

namespace weir::test {
namespace {

using namespace std::chrono_literals;

/// A line of /proc/self/status, such as "VmRSS:".
std::size_t process_bytes(const std::string& label) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != label;) {
  }
  std::size_t kilobytes = 0;
  status >> kilobytes;
  return kilobytes * kib;
}

void skip_time(const pool& memory, std::chrono::milliseconds time) {
  detail::access::state(memory).residents().skip(time);
}

struct residency : testing::Test {
  const device host = open("cpu");
  const stream work = host.make_stream();
};

struct keeping : residency {
  void SetUp() override {
    if (sanitized) GTEST_SKIP() << "the sanitizers turn mlock into nothing";
    const auto trial = detail::anonymous_pages::allocate(6 * mib, 1);
    if (mlock(trial->start(), 6 * mib) != 0) GTEST_SKIP() << "this process may not lock 6 MiB";
  }
};

TEST_F(residency, cached_memory_counts_and_a_trim_gives_it_to_the_system) {
  if (sanitized || emulated) GTEST_SKIP() << "a sanitizer's or emulator's own memory stays";
  pool memory(host, {.budget = 64 * mib});
  const std::size_t before = process_bytes("VmRSS:");
  for (std::size_t size = mib; size <= 48 * mib; size += mib) {
    work.fill(memory.allocate(size, work), 1);
    work.synchronize();
    EXPECT_LE(process_bytes("VmRSS:"), before + 66 * mib);
  }
  EXPECT_EQ(memory.residency().resident_bytes, memory.stats().held_bytes);
  memory.trim();
  EXPECT_LE(process_bytes("VmRSS:"), before + 2 * mib);
  EXPECT_EQ(memory.residency().resident_bytes, 0U);
}

TEST_F(residency, a_huge_page_that_was_partly_given_back_does_not_return_whole) {
  const auto pages = detail::anonymous_pages::allocate(4 * mib, 1);
  pages->decommit({0, 4 * mib});
  ASSERT_TRUE(pages->commit({0, 64 * kib}));
  *pages->start() = std::byte{1};
  EXPECT_LE(pages->resident_bytes({0, 4 * mib}), 64 * kib);
}

TEST_F(residency, prepare_brings_back_what_was_dropped_on_every_back_end_that_shares_memory) {
  if (emulated) GTEST_SKIP() << "QEMU drops the advice that brings pages back";
  for (const std::string name : {"cpu", "opencl"}) {
    if (name == "opencl" && !has_opencl()) GTEST_SKIP() << "there is no OpenCL device";
    const device owner = open(name);
    pool memory(owner, {.initial_bytes = 40 * mib});
    EXPECT_EQ(memory.residency().resident_bytes, 0U) << name;
    const stream on = owner.make_stream();
    const buffer data = memory.allocate(40 * mib, on);
    on.fill(data, 1);
    on.synchronize();
    EXPECT_EQ(memory.residency().resident_bytes, 40 * mib) << name << " works on a copy";
    detail::access::locate(data).base->paging()->evict({0, 30 * mib});
    EXPECT_EQ(memory.residency().resident_bytes, 10 * mib) << name;
    memory.prepare().synchronize();
    EXPECT_EQ(memory.residency().resident_bytes, 40 * mib) << name;
    EXPECT_TRUE(holds_only(on, span(data).subspan(30 * mib, 10 * mib), 1));
  }
}

TEST_F(residency, what_the_driver_hides_is_unknown) {
  if (!has_opencl()) GTEST_SKIP() << "there is no OpenCL device";
  pool memory(open("opencl"), {.initial_bytes = mib, .driver_allocated = true});
  EXPECT_EQ(memory.residency().resident_bytes, std::nullopt);
  memory.trim();
  EXPECT_EQ(memory.residency().resident_bytes, 0U);
}

TEST_F(residency, keeping_needs_a_time) {
  EXPECT_THROW(pool(host, {.keep = {mib, 0s}}), invalid_argument);
}

TEST_F(residency, memory_comes_and_goes_beside_preparations) {
  pool memory(host, {.keep = {.bytes = 4 * mib}});
  const std::jthread preparer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) memory.prepare().synchronize();
  });
  for (std::uint8_t i = 1; i < 50; ++i) {
    const buffer data = memory.allocate(512 * kib * i, work);
    work.fill(data, i);
    memory.trim();
    ASSERT_TRUE(holds_only(work, data, i));
  }
  work.synchronize();
  memory.trim();
  EXPECT_EQ(memory.residency().resident_bytes, 0U);
  EXPECT_EQ(memory.residency().kept_bytes, 0U);
}

TEST_F(keeping, is_bounded_in_bytes_and_in_time_and_starts_again_with_a_use) {
  pool memory(host, {.initial_bytes = 16 * mib, .keep = {5 * mib, 60s}});
  frame_arena arena(memory, mib, work);
  const auto expect_kept = [&](std::chrono::seconds later, std::size_t bytes) {
    skip_time(memory, later);
    EXPECT_EQ(memory.residency().kept_bytes, bytes);
    EXPECT_EQ(process_bytes("VmLck:"), bytes);
  };
  const std::array<std::function<void()>, 3> uses{
      [&] { memory.allocate(1, work).reset(); }, [&] { arena.reset(); }, [&] { memory.prepare(); }};
  for (const auto& use : uses) {
    use();
    expect_kept(0s, 5 * mib);
    expect_kept(40s, 5 * mib);
    use();
    expect_kept(0s, 5 * mib);
    expect_kept(40s, 5 * mib);
    expect_kept(21s, 0);
  }
}

TEST_F(keeping, ends_by_itself) {
  const pool memory(host, {.initial_bytes = 2 * mib, .keep = {2 * mib, 1s}});
  EXPECT_TRUE(eventually([&] { return memory.residency().kept_bytes == 2 * mib; }));
  EXPECT_TRUE(eventually([&] { return process_bytes("VmLck:") == 0; }));
}

TEST_F(keeping, locked_pages_resist_eviction_but_not_a_trim) {
  pool memory(host, {.budget = 32 * kib, .keep = {.bytes = 32 * kib}});
  buffer data = memory.allocate(32 * kib, work);
  detail::pager& pages = *detail::access::locate(data).base->paging();
  work.fill(data, 0xFF);
  memory.prepare().synchronize();
  pages.evict({0, 32 * kib});
  EXPECT_TRUE(holds_only(work, data, 0xFF));
  data.reset();
  work.synchronize();
  memory.trim();
  EXPECT_EQ(memory.stats().held_bytes, 0U);
  EXPECT_EQ(process_bytes("VmLck:"), 0U);
}

TEST_F(keeping, pages_that_the_program_locked_are_not_claimed_to_be_gone) {
  pool memory(host, {.budget = 32 * kib});
  ASSERT_EQ(mlock(span(memory.allocate(32 * kib, work)).host_pointer(), 32 * kib), 0);
  work.synchronize();
  EXPECT_THROW(memory.trim(), error);
  EXPECT_EQ(memory.stats().held_bytes, 32 * kib);
  EXPECT_EQ(memory.residency().resident_bytes, 32 * kib);
}

TEST_F(keeping, a_refused_lock_names_the_limit_and_the_pool_goes_on) {
  if (emulated) GTEST_SKIP() << "an emulated program cannot start itself again";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto unprivileged = [&] {
    const rlimit limit{64 * kib, 64 * kib};
    if (setrlimit(RLIMIT_MEMLOCK, &limit) != 0 || (getuid() == 0 && setuid(65534) != 0)) _exit(2);
    set_log_sink([](log_level, std::string_view line) { std::cerr << line << '\n'; });
    pool memory(host, {.budget = mib, .keep = {.bytes = mib}});
    const buffer data = memory.allocate(mib, work);
    work.fill(data, 3);
    memory.prepare().synchronize();
    const residency_stats now = memory.residency();
    std::cerr << now.refusal << ", kept " << now.kept_bytes << ", resident " << *now.resident_bytes;
    _exit(holds_only(work, data, 3) ? 0 : 1);
  };
  EXPECT_EXIT(unprivileged(), testing::ExitedWithCode(0),
              "may be paged out: cannot lock 1 MiB more.*\n.*RLIMIT_MEMLOCK is 64 KiB.*, kept 0, "
              "resident 1048576");
}

TEST(idle, reports_five_medians_one_checksum_and_what_eviction_did) {
  if (emulated) GTEST_SKIP() << "QEMU drops the advice that brings pages back";
  const auto report = weir("idle --device cpu --size 6MiB --pause 0.02 --rounds 1 --json").json();
  for (const char* variant : {"driver", "anonymous", "prepared", "kept", "never_idle"}) {
    EXPECT_GT(report["first_frame_ms"][variant].get<double>(), 0) << variant;
    EXPECT_EQ(report["variants"][variant]["checksum"], report["checksum"]) << variant;
  }
  const auto resident = [&](const char* variant, const char* when) {
    return report["variants"][variant][when].get<std::size_t>();
  };
  EXPECT_EQ(resident("driver", "resident_bytes_after_pause"), 0U);
  EXPECT_EQ(resident("anonymous", "resident_bytes_before_frame"), 0U);
  EXPECT_EQ(resident("prepared", "resident_bytes_after_pause"), 0U);
  EXPECT_EQ(resident("prepared", "resident_bytes_before_frame"), 6 * mib);
  EXPECT_EQ(resident("never_idle", "resident_bytes_before_frame"), 6 * mib);
  EXPECT_GT(report["prepare_ms"].get<double>(), 0);

  if (!has_opencl()) GTEST_SKIP() << "there is no OpenCL device";
  const outcome other = weir("idle --device opencl --size 6MiB --pause 0 --rounds 1");
  EXPECT_THAT(other.out, HasSubstr(report["checksum"].get<std::string>()));
  EXPECT_THAT(other.out, HasSubstr("page faults, not Metal's wiring"));
}

TEST(idle, refuses_what_it_cannot_measure) {
  expect_one_line(weir("idle --size 0"), 2, "--size");
  expect_one_line(weir("idle --pause -1"), 2, "--pause");
  expect_one_line(weir("idle --pause nan"), 2, "--pause");
  expect_one_line(weir("idle --rounds 0"), 2, "--rounds");
  expect_one_line(weir("idle --device sim"), 2, "no real memory");
  expect_one_line(weir("idle --device cpu --size 100TiB"), 1, "has only");
}

}  // namespace
}  // namespace weir::test
