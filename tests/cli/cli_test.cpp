#include "support/command.hpp"

namespace weir::test {
namespace {

using testing::Not;

outcome replay(std::string_view trace, const std::string& arguments = "") {
  return weir("replay " + temporary_file(trace).path() + " " + arguments);
}

TEST(command, devices_lists_what_is_there_and_why_the_rest_is_not) {
  const auto found = shell("OCL_ICD_VENDORS=/nonexistent '" WEIR_COMMAND "' devices --json").json();
  EXPECT_EQ(found["devices"][0]["name"], "cpu");
  EXPECT_GT(found["devices"][0]["memory_bytes"], 0);
  EXPECT_TRUE(found["devices"][1]["description"].is_string());
  EXPECT_THAT(found["unavailable"].dump(), HasSubstr(R"({"name":"opencl","reason":"no OpenCL)"));
  EXPECT_THAT(weir("devices").out, HasSubstr("sim"));
}

TEST(command, devices_says_why_there_is_no_cuda) {
  const auto reason = [](const std::string& environment) {
    return shell(environment + " '" WEIR_COMMAND "' devices --json").json()["unavailable"].dump();
  };
  EXPECT_THAT(reason("CUDA_VISIBLE_DEVICES="),
              testing::ContainsRegex("CUDA_ERROR_NO_DEVICE|no CUDA driver is installed"));
  const temporary_file unique;
  const std::filesystem::path stub = WEIR_CUDA_STUB;
  if (!std::filesystem::exists(stub)) return;
  const std::string folder = unique.path() + ".lib";
  std::filesystem::create_directory(folder);
  std::filesystem::create_symlink(stub, folder + "/libcuda.so.1");
  EXPECT_THAT(reason("LD_LIBRARY_PATH=" + folder), HasSubstr("the toolkit's stub"));
  std::filesystem::remove_all(folder);
}

TEST(command, with_spill_a_trace_runs_in_a_budget_that_fails_without) {
  const std::string trace = "id,lower,upper,size\na,0,3,3145728\nb,1,2,2097152\nc,2,4,1048576\n";
  for (const device_info& each : list_devices().devices) {
    const std::string arguments = "--verify --budget 4M --device " + each.name;
    const auto report = replay(trace, arguments + " --spill --json").json();
    EXPECT_EQ(report["spilled_bytes"], 2 * mib) << each.name;
    EXPECT_EQ(report["peak_held_bytes"], 4 * mib) << each.name;
    const outcome without = replay(trace, arguments);
    EXPECT_EQ(without.status, 1);
    EXPECT_THAT(without.err, HasSubstr("budget 4 MiB): asked for 2 MiB"));
    EXPECT_THAT(without.err,
                HasSubstr("5 MiB live at its peak, and needs 6 MiB: 2 MiB is missing; --spill"));
  }
  EXPECT_THAT(replay(trace, "--budget 4M --spill").out,
              testing::ContainsRegex("most on the host +2 MiB"));
  EXPECT_EQ(replay(trace, "--spill --json").json()["spilled_bytes"], 0);
}

TEST(command, replay_prints_every_promised_key) {
  const outcome got = replay(rmm_log, "--json --verify");
  EXPECT_EQ(got.err, "");
  const auto report = got.json();
  const auto expected =
      nlohmann::json::parse(R"({"allocations": 3, "frees": 2, "unmatched_frees": 1,
      "streams": 2, "peak_live_bytes": 7000, "recorded_peak_reserved_bytes": null, "device": "cpu",
      "peak_held_bytes": 2097152, "spilled_bytes": 0, "driver_allocations": 1})");
  for (const auto& [key, value] : expected.items()) EXPECT_EQ(report.at(key), value) << key;
  EXPECT_GT(report.at("ns_per_operation"), 0);
  EXPECT_TRUE(replay("id,lower,upper,size\n", "--json").json().at("ns_per_operation").is_null());
}

TEST(command, the_recorded_figure_is_compared_only_if_the_trace_starts_empty) {
  const auto profile = [](const std::string& total) {
    return R"([{"name": "[memory]", "ts": 1, "args": {"Device Type": 1, "Device Id": 0, "Addr": 1,
        "Bytes": 1048576, "Total Reserved": 4194304, "Total Allocated": )" +
           total + "}}]";
  };
  EXPECT_THAT(replay(profile("1048576")).out,
              testing::ContainsRegex("program held +4 MiB +4.000 x"));
  const std::string late = replay(profile("3145728")).out;
  EXPECT_THAT(late, Not(HasSubstr("program held")));
  EXPECT_THAT(late, HasSubstr("2 MiB was live before"));
  EXPECT_THAT(late, HasSubstr("not comparable"));
}

TEST(command, placements_has_a_row_for_each_allocation_and_matched_free) {
  const temporary_file rows;
  EXPECT_EQ(replay(rmm_log, "--device sim --placements " + rows.path()).status, 0);
  EXPECT_EQ(read_file(rows.path()),
            "action,segment,offset,size\nalloc,0,0,3000\nalloc,0,3072,4000\nfree,0,0,3000\n"
            "alloc,0,7168,100\n");
}

TEST(command, a_failed_run_leaves_existing_files_alone) {
  const temporary_file kept(rmm_log);
  EXPECT_EQ(replay(rmm_log, "--budget 4k --placements " + kept.path()).status, 1);
  expect_one_line(weir("replay " + kept.path() + " --placements " + kept.path()), 2, "overwrite");
  EXPECT_EQ(read_file(kept.path()), rmm_log);
  expect_one_line(replay(rmm_log, "--placements /nonexistent/rows.csv"), 2, "folder");
  expect_one_line(replay(rmm_log, "--placements /dev/full"), 1, "No space");
}

TEST(command, sizes_read_as_people_type_them) {
  for (const auto& [typed, bytes] :
       std::vector<std::pair<std::string, std::size_t>>{{"1048576", mib},
                                                        {"8GiB", 8 * gib},
                                                        {"8 gb", 8 * gib},
                                                        {"1.5G", 1536 * mib},
                                                        {"507777777777777777", 507777777777777777},
                                                        {" 64 Ki ", 64 * kib}}) {
    EXPECT_EQ(replay(rmm_log, "--json --budget '" + typed + "'").json()["budget_bytes"], bytes);
  }
  for (const std::string typed : {"", "lots", "-1G", "1,5G", "1.5", "8 gigs", "nan", "99999999P"}) {
    expect_one_line(replay(rmm_log, "--budget '" + typed + "'"), 2, "is not a size");
  }
}

TEST(command, bad_usage_or_input_is_status_2_and_one_line) {
  expect_one_line(weir(""), 2, "subcommand");
  expect_one_line(weir("replay"), 2, "TRACE");
  expect_one_line(replay(rmm_log, "--device gpu"), 2, "no device called \"gpu\"");
  expect_one_line(replay(""), 2, "the file is empty");
  expect_one_line(replay(rmm_log.substr(0, 60)), 2, "line 2: the row has 3 fields");
  EXPECT_THAT(weir("explain " + temporary_file(rmm_log.substr(0, 90)).path()).err,
              HasSubstr("warning"));
  expect_one_line(replay("id,lower,upper,size\na,0,1,\"\x1b[2J\n1\"\n"), 2, "\"?[2j?1\"");
  EXPECT_EQ(weir("replay --help").status, 0);
  EXPECT_THAT(weir("--version").out, testing::MatchesRegex("weir [0-9]+[.][0-9]+[.][0-9]+\n"));
}

TEST(command, a_trace_that_does_not_fit_is_status_1_and_points_to_sim) {
  const std::string huge = "id,lower,upper,size\na,0,1,100000000000000\n";
  expect_one_line(replay(huge), 1, "--device sim");
  EXPECT_EQ(replay(huge, "--device sim --verify").status, 0);
  const outcome tight = replay(huge, "--device sim --budget 1G");
  EXPECT_EQ(tight.status, 1);
  EXPECT_THAT(tight.err, HasSubstr("asked for 90.9 TiB"));
  expect_one_line(replay(rmm_log, "--device opencl:99"), 1, "cannot open opencl:99");
}

TEST(process_exit, is_silent_with_live_blocks_and_a_driver_that_shuts_down_first) {
  for (const device_info& each : list_devices().devices) {
    for (std::size_t run = 0; run < repeats(each.name == "sim" ? 200 : 50); ++run) {
      const outcome got = shell("'" WEIR_EXIT_PROGRAM "' " + each.name);
      ASSERT_EQ(got.out + got.err, "") << each.name;
      ASSERT_EQ(got.status, 0) << each.name;
    }
  }
}

}  // namespace
}  // namespace weir::test
