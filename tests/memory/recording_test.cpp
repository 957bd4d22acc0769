// A pool's recordings, as the command then reads them.

#include "support/command.hpp"
#include "support/drivers.hpp"

namespace weir::test {
namespace {

struct recording : on_sim {
  [[nodiscard]] nlohmann::json explained() const {
    return weir("explain --json " + file.path()).json();
  }
  static std::size_t number(const nlohmann::json& value) { return value.get<std::size_t>(); }
  static std::string text(const nlohmann::json& value) { return value.get<std::string>(); }

  temporary_file file;
};

TEST_F(recording, labels_nest_and_stay_text_whatever_they_hold) {
  const std::string awkward = "=SUM(A1),\"x\"\r\n%41;\xC3\xA9";
  memory.start_recording({.file = file.path()});
  std::vector<buffer> kept;
  {
    const label_scope outer(awkward);
    kept.push_back(memory.allocate(3000, work));
    const label_scope inner("Inner");
    kept.push_back(memory.allocate(2000, work));
  }
  memory.allocate(1000, work).reset();
  memory.stop_recording();
  memory.allocate(mib, work).reset();

  const auto sites = explained()["peak_by_site"];
  ASSERT_EQ(sites.size(), 3U);
  EXPECT_EQ(text(sites[0]["site"]), awkward);
  EXPECT_EQ(text(sites[1]["site"]), awkward + "/Inner");
  EXPECT_EQ(number(sites[2]["bytes"]), 1000U);
  EXPECT_THAT(read_file(file.path()), HasSubstr(",%3DSUM(A1)%2C%22x%22%0D%0A%2541%3B"));
  EXPECT_EQ(number(weir("replay --json " + file.path()).json()["allocations"]), 3U);
}

TEST_F(recording, a_history_that_wraps_says_so_and_lists_what_is_older) {
  const buffer early = memory.allocate(10 * mib, work);
  memory.start_recording({file.path(), 100});
  for (int i = 0; i < 500; ++i) memory.allocate(mib, work).reset();
  memory.write_recording();
  auto found = explained();
  EXPECT_EQ(number(found["dropped_events"]), 900U);
  EXPECT_EQ(number(found["older_bytes"]), 10 * mib);
  EXPECT_EQ(number(found["peak_live_bytes"]), mib);
  EXPECT_EQ(number(found["recorded_peak_reserved_bytes"]), memory.stats().held_bytes);
  EXPECT_THAT(weir("explain " + file.path()).out, HasSubstr("first 900 events were dropped"));

  // Now it starts with a free whose allocation is gone.
  const buffer last = memory.allocate(mib, work);
  memory.write_recording();
  found = explained();
  EXPECT_EQ(number(found["older_bytes"]), 11 * mib);
  EXPECT_EQ(number(found["peak_with_older_bytes"]), 11 * mib);
}

TEST_F(recording, running_out_writes_the_last_events_and_the_cause) {
  for (const bool segments : {false, true}) {
    pool fixed(gpu, {.budget = 16 * mib, .initial_bytes = 16 * mib, .driver_allocated = segments});
    const std::array streams{work, gpu.make_stream()};
    fixed.start_recording({file.path(), 1000});
    std::vector<buffer> taken(16);
    for (int i = 0; i < 16; ++i) taken[i] = fixed.allocate(mib, streams.at(i / 8));
    for (int i = 0; i < 16; i += 2) taken[i].reset();
    EXPECT_FALSE(fixed.try_allocate(9 * mib, work));
    EXPECT_THROW((void)fixed.allocate(4 * mib, work), out_of_memory);

    const auto found = explained();
    EXPECT_EQ(number(found["streams"]), 2U);
    EXPECT_EQ(text(found["ooms"][0]["cause"]), "capacity");
    EXPECT_EQ(text(found["ooms"][1]["advice"]).find("driver_allocated") != std::string::npos,
              segments);
    EXPECT_THAT(
        weir("explain " + file.path()).out,
        testing::AllOf(HasSubstr("Out of memory at event 26 of 26"), HasSubstr("fragmentation"),
                       HasSubstr("8 MiB free with a largest gap of 1 MiB")));
  }
}

TEST_F(recording, memory_that_a_graph_keeps_is_not_taken_for_fragmentation) {
  pool fixed(gpu, {.budget = 16 * mib});
  fixed.start_recording({file.path(), 1000});
  const sim::graph kept = sim::capture(work, [&] { work.fill(fixed.allocate(12 * mib, work), 0); });
  EXPECT_THROW((void)fixed.allocate(8 * mib, work), out_of_memory);
  EXPECT_EQ(text(explained()["ooms"][0]["cause"]), "private_pool");
}

TEST_F(recording, what_is_held_follows_the_pool_on_every_back_end) {
  for (const device_info& each : list_devices().devices) {
    const device owner = open(each.name);
    const stream on = owner.make_stream();
    pool from(owner, {.initial_bytes = 2 * mib});
    from.start_recording({.file = file.path()});
    const buffer kept = from.allocate(100, on);
    from.allocate(30 * mib, on).reset();
    on.synchronize();
    from.trim();
    from.stop_recording();
    const auto found = explained();
    EXPECT_EQ(number(found["recorded_peak_reserved_bytes"]), from.stats().peak_held_bytes);
    EXPECT_EQ(number(found["at_end"]["held_bytes"]), from.stats().held_bytes) << each.name;
    EXPECT_THAT(text(found["hardware"]), testing::StartsWith(each.name + ": " + each.description));
    if (each.name == "cuda:1" && stand_in() != nullptr) {
      EXPECT_THAT(text(found["hardware"]), HasSubstr("at 0000:41:00.0"));
    }
  }
}

TEST_F(recording, a_file_that_is_cut_anywhere_reads_up_to_the_cut) {
  memory.start_recording({.file = file.path()});
  const label_scope label("label");
  for (int i = 0; i < 2; ++i) memory.allocate(1234, work).reset();
  memory.stop_recording();
  const std::string whole = read_file(file.path());
  for (std::size_t size = whole.find('\n') + 1; size < whole.size(); ++size) {
    const detail::trace read = trace_of(whole.substr(0, size));
    EXPECT_THAT(read.peak_live_bytes, testing::AnyOf(0U, 1234U));
    if (size > whole.find("weir:hold")) {
      EXPECT_EQ(read.cut_short, whole[size - 1] != '\n') << size;
    }
  }
  const temporary_file cut(whole.substr(0, whole.size() - 20));
  const outcome got = weir("explain " + cut.path());
  EXPECT_EQ(got.status, 0);
  EXPECT_THAT(got.err, HasSubstr("is cut short"));
}

TEST_F(recording, a_file_that_cannot_be_written_is_reported_and_the_pool_goes_on) {
  EXPECT_THROW(memory.write_recording(), invalid_argument);
  EXPECT_THROW(memory.start_recording({}), invalid_argument);
  EXPECT_THAT(
      [&] {
        memory.start_recording({file.path() + "/below", 10});
      },
      ThrowsMessage<error>(HasSubstr("cannot write the recording")));
  memory.start_recording({file.path(), 10});
  EXPECT_THROW(memory.start_recording({file.path(), 10}), invalid_argument);
  memory.write_recording();
  const std::string before = read_file(file.path());
  std::filesystem::create_directory(file.path() + ".part");
  EXPECT_THROW((void)memory.allocate(2 * gib, work), out_of_memory);
  EXPECT_THROW(memory.stop_recording(), error);
  std::filesystem::remove(file.path() + ".part");
  EXPECT_EQ(read_file(file.path()), before);
  EXPECT_EQ(memory.allocate(8, work).size(), 8U);
}

TEST_F(recording, the_first_version_of_the_notes_stays_readable) {
  const temporary_file stored(
      "Thread,Time,Action,Pointer,Size,Stream,Label\n"
      "0,00:00:00.000000,allocate,0x0,0,0x0,weir:pool 256 4096 4096 cpu: a%2C b\n"
      "0,00:00:00.000000,allocate,0x0,0,0x0,weir:dropped 7\n"
      "0,00:00:00.000000,allocate,0x0,0,0x0,weir:hold 4096 12288\n"
      "0,00:00:00.000000,allocate,0x0,0,0x0,weir:older 4096 512 16 old one\n"
      "0,00:00:00.000000,allocate,0x0,0,0x0,weir:release 12288 4096\n"
      "0,00:00:00.000000,allocate,0x0,0,0x0,weir:from_a_later_version\n"
      "1,23:59:59.500000,allocate,0x1200,256,0x10,new\n"
      "0,00:00:00.000000,allocate,0x0,0,0x0,weir:short 7424 7424 0\n"
      "1,00:00:00.500000,allocate failure,0x0,4096,0x20,\n");
  const auto found = weir("explain --json " + stored.path()).json();
  EXPECT_EQ(text(found["hardware"]), "cpu: a, b");
  EXPECT_EQ(number(found["dropped_events"]), 7U);
  EXPECT_EQ(text(found["older_by_site"][0]["site"]), "old one");
  EXPECT_EQ(number(found["at_end"]["held_bytes"]), 8192U);
  EXPECT_EQ(text(found["ooms"][0]["cause"]), "streams");
  EXPECT_EQ(found["ooms"][0]["seconds"].get<double>(), 1);
}

}  // namespace
}  // namespace weir::test
