#include <memory>

#include <fmt/core.h>

#include "../commands.hpp"
#include "../trace_files.hpp"
#include "report.hpp"

namespace weir::cli {
namespace {

struct explain_arguments {
  std::string trace;
  std::optional<std::int64_t> recorded_device;
  std::optional<std::string> html;
  bool json = false;
};

void run_explain(const explain_arguments& given) {
  if (given.html) check_destination("--html", *given.html, given.trace);
  detail::history past;
  const detail::trace recorded = read_trace_file(given.trace, {given.recorded_device, &past});
  const detail::explanation found = detail::explain(recorded, past);
  const explain_report report{given.trace, recorded, past, found};
  if (given.html) write_file(*given.html, explanation_as_page(report));
  given.json ? print_explanation_as_json(report) : fmt::print("{}", explanation_as_text(report));
}

}  // namespace

void add_explain(CLI::App& app) {
  const auto given = std::make_shared<explain_arguments>();
  CLI::App* command = app.add_subcommand("explain", "Say where a trace's memory went, and why");
  command->add_option("TRACE", given->trace, trace_help)->required()->type_name("FILE");
  command->add_option("--recorded-device", given->recorded_device, recorded_device_help)
      ->type_name("N");
  command->add_option("--html", given->html, "Also write a page with a timeline")
      ->type_name("FILE");
  command->add_flag("--json", given->json, "Print one JSON object");
  command->callback([given] { run_explain(*given); });
}

}  // namespace weir::cli
