#include <memory>

#include <fmt/core.h>

#include "commands.hpp"
#include "progress.hpp"
#include "replay_report.hpp"
#include "text.hpp"
#include "trace_files.hpp"

namespace weir::cli {
namespace {

struct arguments {
  std::string trace;
  std::string device = "cpu";
  std::optional<std::int64_t> recorded_device;
  std::optional<std::string> budget;
  std::optional<std::string> placements;
  bool spill = false;
  bool verify = false;
  bool json = false;
};

void write_placements(const std::string& file, const replay_report& report) {
  std::string out = "action,segment,offset,size\n";
  for (std::size_t i = 0; i < report.result.placements.size(); ++i) {
    const detail::operation& step = report.recorded.operations[i];
    const detail::block_position& place = report.result.placements[i];
    out += fmt::format("{},{},{},{}\n", step.frees ? "free" : "alloc", place.segment, place.offset,
                       step.bytes);
  }
  write_file(file, out);
}

detail::replay_result replay_with_progress(const detail::trace& recorded, const device& on,
                                           detail::replay_options options) {
  progress_bar bar("verifying");
  options.progress = [&](double share) { bar.show(share); };
  return detail::replay(recorded, on, options);
}

void run(const arguments& given) {
  detail::replay_options options{.spill = given.spill,
                                 .verify = given.verify,
                                 .keep_placements = given.placements.has_value()};
  if (given.budget) options.budget_bytes = parse_size(*given.budget);
  if (given.placements) check_destination("--placements", *given.placements, given.trace);
  const device on = open(given.device);
  const detail::trace recorded = read_trace_file(given.trace, {given.recorded_device});

  const detail::replay_result result = replay_with_progress(recorded, on, options);
  const replay_report report{given.trace, recorded, on.info(), options, result};
  if (given.placements) write_placements(*given.placements, report);
  (given.json ? print_as_json : print_as_text)(report);
}

}  // namespace

void add_replay(CLI::App& app) {
  const auto given = std::make_shared<arguments>();
  CLI::App* command = app.add_subcommand("replay", "Run a recorded trace through weir's pool");
  command->add_option("TRACE", given->trace, trace_help)->required()->type_name("FILE");
  command->add_option("--recorded-device", given->recorded_device, recorded_device_help)
      ->type_name("N");
  command
      ->add_option("--device", given->device,
                   "cpu (the default), sim, cuda[:N], metal[:N], opencl[:N] or sycl[:N]")
      ->type_name("NAME");
  command->add_option("--budget", given->budget, "The most that the pool may hold, such as 8GiB")
      ->type_name("SIZE");
  command->add_flag("--spill", given->spill, "Put the blocks that do not fit in host memory");
  command->add_flag("--verify", given->verify, "Fill each block, and check it before its free");
  command->add_option("--placements", given->placements, "Write where each block went, as CSV")
      ->type_name("FILE");
  command->add_flag("--json", given->json, "Print one JSON object");
  command->callback([given] { run(*given); });
}

}  // namespace weir::cli
