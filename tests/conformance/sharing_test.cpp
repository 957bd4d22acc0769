// Two real processes. The other one is this program again, since no driver survives a fork.

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "conformance/suite.hpp"
#include "os/descriptor.hpp"

extern char** environ;  // NOLINT(readability-redundant-declaration): macOS has none

namespace weir::test {
namespace {

constexpr int peers_socket = 100;
constexpr std::size_t shared_bytes = 3 * mib + 5;

bool can_share(std::string_view backend) {
  return backend == "cpu" || backend == "cuda";
}

// NOLINTBEGIN(concurrency-mt-unsafe): no test changes the environment meanwhile
bool is_the_peer() {
  return std::getenv("WEIR_TESTS_PEER") != nullptr;
}
// NOLINTEND(concurrency-mt-unsafe)

/// Runs the current test once more, with the other end of the socket.
class peer {
 public:
  peer() {
    auto [own, its] = detail::make_flag();
    socket_ = std::move(own);
    const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
    std::string command = "WEIR_TESTS_PEER=1 exec '" + testing::internal::GetArgvs().at(0) + "'" +
                          " --gtest_brief=1 --gtest_filter=" + test.test_suite_name() + "." +
                          test.name();
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, its.get(), peers_socket);
    std::string shell = "sh";
    std::string flag = "-c";
    const std::array<char*, 4> words{shell.data(), flag.data(), command.data(), nullptr};
    EXPECT_EQ(posix_spawnp(&process_, "sh", &actions, nullptr, words.data(), environ), 0);
    posix_spawn_file_actions_destroy(&actions);
  }

  [[nodiscard]] int socket() const { return socket_.get(); }
  [[nodiscard]] int wait_for_its_end() const {
    int status = -1;
    waitpid(process_, &status, 0);
    return status;
  }

 private:
  detail::descriptor socket_;
  pid_t process_ = 0;
};

TEST_P(conformance, a_shared_block_goes_there_and_back_in_the_order_of_events) {
  const stream work = gpu().make_stream();
  pool memory(gpu(), {.budget = 6 * mib});
  if (!can_share(GetParam())) {
    EXPECT_THAT([&] { (void)memory.allocate_shared(1, work); },
                ThrowsMessage<invalid_argument>(HasSubstr("cannot share")));
    return;
  }
  if (emulated) GTEST_SKIP() << "an emulated program cannot start itself";
  if (is_the_peer()) {
    const shared_buffer block = receive_buffer(peers_socket, work);
    work.wait(receive_event(peers_socket));
    work.copy(span(block).subspan(mib, mib), span(block).subspan(0, mib));
    send(peers_socket, work.record());
    work.synchronize();
    return;
  }
  work.fill(memory.allocate(6 * mib, work), 9);
  const shared_buffer block = memory.allocate_shared(shared_bytes, work);
  EXPECT_TRUE(holds_only(work, block, 0));
  EXPECT_GE(memory.stats().shared_bytes, shared_bytes);
  EXPECT_FALSE(memory.try_allocate(3 * mib, work));
  EXPECT_THROW((void)memory.allocate_shared(3 * mib, work), out_of_memory);

  const peer other;
  gate held(gpu(), work);
  work.fill(span(block).subspan(0, mib), 1);
  send(other.socket(), block);
  send(other.socket(), work.record());
  const event copied = receive_event(other.socket());
  EXPECT_FALSE(copied.done());
  held.open();
  copied.synchronize();
  EXPECT_TRUE(holds_only(work, span(block).subspan(0, 2 * mib), 1));
  EXPECT_EQ(other.wait_for_its_end(), 0);
}

TEST_P(conformance, a_shared_block_outlives_its_exporter_whose_unfinished_event_hangs_nobody) {
  if (!can_share(GetParam()) || emulated) GTEST_SKIP() << "this needs a second process that shares";
  const stream work = gpu().make_stream();
  if (is_the_peer()) {
    pool memory(gpu());
    shared_buffer block = memory.allocate_shared(shared_bytes, work);
    work.fill(block, 7);
    send(peers_socket, block);
    send(peers_socket, work.record());
    block.reset();
    work.fill(memory.allocate_shared(shared_bytes, work), 8);
    const gate held(gpu(), work);
    send(peers_socket, work.record());
    receive_event(peers_socket).synchronize();
    std::raise(SIGKILL);
  }
  const peer other;
  const shared_buffer block = receive_buffer(other.socket(), work);
  receive_event(other.socket()).synchronize();
  const event never = receive_event(other.socket());
  work.wait(never);
  send(other.socket(), event());
  const int status = other.wait_for_its_end();
  EXPECT_TRUE(WIFSIGNALED(status));
  EXPECT_THAT([&] { never.synchronize(); }, ThrowsMessage<error>(HasSubstr("has ended")));
  for (const char* when : {"before the sender ended", "after"}) {
    EXPECT_THAT([&] { work.synchronize(); }, ThrowsMessage<error>(HasSubstr("sender ended")))
        << when;
    EXPECT_TRUE(holds_only(work, block, 7));
    work.wait(never);
  }
  EXPECT_THAT([&] { (void)receive_event(other.socket()); },
              ThrowsMessage<error>(HasSubstr("closed")));
  EXPECT_THROW(send(other.socket(), event()), error);
  EXPECT_THROW(send(other.socket(), block), invalid_argument);
}

TEST(sharing, a_wrong_message_is_named_and_the_next_one_still_arrives) {
  const auto ends = detail::make_flag();
  const detail::descriptor& one = ends.first;
  const detail::descriptor& other = ends.second;
  const stream work = open("cpu").make_stream();
  send(one.get(), event());
  send(one.get(), shared_buffer());
  EXPECT_THAT([&] { (void)receive_buffer(other.get(), work); },
              ThrowsMessage<error>(HasSubstr("expected a buffer on the socket, but got an event")));
  EXPECT_EQ(receive_buffer(other.get(), work).size(), 0U);
  EXPECT_THROW(send(-1, event()), error);
}

TEST_P(conformance, a_shared_block_ends_without_a_wait_and_a_request_that_needs_its_room_waits) {
  if (!can_share(GetParam())) GTEST_SKIP() << "this back end cannot share";
  const stream work = gpu().make_stream();
  pool memory(gpu(), {.budget = 16 * mib});
  for (const bool next_is_shared : {false, true}) {
    shared_buffer block = memory.allocate_shared(12 * mib, work);
    gate held(gpu(), work);
    work.fill(block, 1);
    block.reset();
    EXPECT_EQ(memory.stats().shared_bytes, 12 * mib);
    const std::jthread opener = open_soon(held);
    next_is_shared ? void(memory.allocate_shared(12 * mib, work))
                   : void(memory.allocate(12 * mib, work));
  }
}

TEST_P(conformance, pending_events_for_another_process_share_one_thread) {
  if (!can_share(GetParam())) GTEST_SKIP() << "this back end cannot share";
  if (!std::filesystem::exists("/proc/self/task")) GTEST_SKIP() << "threads are counted in /proc";
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  const auto [here, there] = detail::make_flag();
  const stream sender = gpu().make_stream();
  const stream receiver = gpu().make_stream();
  gate held(gpu(), sender);
  const auto before = threads();
  for (int frame = 0; frame < 100; ++frame) {
    send(here.get(), sender.record());
    receiver.wait(receive_event(there.get()));
  }
  EXPECT_LE(threads(), before + 2);  // and that of a stream on `cpu`
  held.open();
  receiver.synchronize();
}

}  // namespace
}  // namespace weir::test
