#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include <fmt/core.h>

#include <weir/error.hpp>

#include "commands.hpp"
#include "core/sizes.hpp"
#include "device/access.hpp"
#include "idle_trial.hpp"
#include "progress.hpp"
#include "text.hpp"

namespace weir::cli {
namespace {

using detail::format_bytes;

constexpr std::array idle_variants{
    idle_variant{.name = "driver", .driver_allocated = true},
    idle_variant{.name = "anonymous"},
    idle_variant{.name = "prepared", .prepared = true},
    idle_variant{.name = "kept", .kept = true},
    idle_variant{.name = "never_idle", .pauses = false},
};

struct idle_arguments {
  std::optional<std::string> device;
  std::string size = "2GiB";
  std::optional<double> pause;
  double lead = 0.5;
  int rounds = 5;
  bool json = false;
};

using trials = std::vector<idle_trial>;

struct idle_report {
  device_info device;
  idle_plan plan;
  std::array<trials, idle_variants.size()> of;
};

struct spread {
  double least;
  double median;
  double most;
};

template <class Figure>
spread spread_of(const trials& all, Figure figure) {
  std::vector<double> values;
  for (const idle_trial& each : all) values.push_back(std::invoke(figure, each));
  std::sort(values.begin(), values.end());
  return {values.front(), (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2,
          values.back()};
}

spread preparing(const idle_report& report) {
  return spread_of(report.of[2], [](const idle_trial& each) { return *each.prepare_ms; });
}

std::string checksum_text(const trials& all) {
  return fmt::format("{:08x}", all.back().checksum);
}

const char* what_is_measured(const idle_plan& plan) {
  return plan.evicts ? "This system leaves idle memory alone, so weir asked it to drop the free "
                       "pages of every variant.\nThat measures page faults, not Metal's wiring."
                     : "Nothing was evicted by force. Resident means in RAM: Metal does not tell "
                       "what is wired.";
}

void print_idle_json(const idle_report& report) {
  nlohmann::ordered_json medians;
  nlohmann::ordered_json variants;
  for (std::size_t i = 0; i < idle_variants.size(); ++i) {
    const trials& all = report.of.at(i);
    const spread first = spread_of(all, &idle_trial::first_frame_ms);
    medians[idle_variants.at(i).name] = first.median;
    variants[idle_variants.at(i).name] = {
        {"least_ms", first.least},
        {"most_ms", first.most},
        {"busy_frame_ms", spread_of(all, &idle_trial::busy_frame_ms).median},
        {"resident_bytes_after_pause", or_null(all.back().resident_bytes_after_pause)},
        {"resident_bytes_before_frame", or_null(all.back().resident_bytes_before_frame)},
        {"checksum", checksum_text(all)},
        {"refusal",
         or_null(all.back().refusal.empty() ? std::nullopt : std::optional(all.back().refusal))}};
  }
  print_json({{"device", report.device.name},
              {"size_bytes", report.plan.bytes},
              {"pause_seconds", report.plan.pause.count()},
              {"lead_seconds", report.plan.lead.count()},
              {"rounds", report.of[0].size()},
              {"forced_eviction", report.plan.evicts},
              {"first_frame_ms", medians},
              {"prepare_ms", preparing(report).median},
              {"checksum", checksum_text(report.of[0])},
              {"variants", variants},
              {"note", what_is_measured(report.plan)}});
}

void print_idle_text(const idle_report& report) {
  fmt::print("frames of {} on {} after a pause of {} s; medians of {}\n\n",
             format_bytes(report.plan.bytes), report.device.name, report.plan.pause.count(),
             counted(report.of[0].size(), "round"));
  fmt::print("{:<12}{:>12}{:>20}{:>12}{:>24}{:>14}\n", "", "first frame", "least to most",
             "busy frame", "resident after pause", "before frame");
  const auto size_or_unknown = [](std::optional<std::size_t> bytes) {
    return bytes ? format_bytes(*bytes) : "unknown";
  };
  for (std::size_t i = 0; i < idle_variants.size(); ++i) {
    const trials& all = report.of.at(i);
    const spread first = spread_of(all, &idle_trial::first_frame_ms);
    fmt::print("{:<12}{:>9.1f} ms{:>20}{:>9.1f} ms{:>24}{:>14}\n", idle_variants.at(i).name,
               first.median, fmt::format("{:.1f} to {:.1f}", first.least, first.most),
               spread_of(all, &idle_trial::busy_frame_ms).median,
               size_or_unknown(all.back().resident_bytes_after_pause),
               size_or_unknown(all.back().resident_bytes_before_frame));
    if (!all.back().refusal.empty()) fmt::print("  refused: {}\n", printable(all.back().refusal));
  }
  fmt::print("\nprepare() came {} s before its frame and took {:.1f} ms.\n",
             report.plan.lead.count(), preparing(report).median);
  fmt::print("Every frame has the checksum {}.\n{}\n", checksum_text(report.of[0]),
             what_is_measured(report.plan));
}

std::chrono::duration<double> checked_seconds(const char* flag, double seconds) {
  if (seconds >= 0 && seconds <= 3600) return std::chrono::duration<double>(seconds);
  throw invalid_argument(fmt::format("{} takes 0 to 3600 seconds", flag));
}

idle_plan plan_for(const idle_arguments& given, const device& on) {
  const bool unwires = detail::backend_of(on) == detail::backend_kind::metal;
  const idle_plan plan{parse_size(given.size),
                       checked_seconds("--pause", given.pause.value_or(unwires ? 8 : 0.5)),
                       checked_seconds("--lead", given.lead), !unwires};
  if (plan.bytes == 0) throw invalid_argument("--size must not be 0");
  if (given.rounds < 1) throw invalid_argument("--rounds must be 1 or more");
  if (detail::backend_of(on) == detail::backend_kind::sim)
    throw invalid_argument("sim has no real memory to measure");
  if (const std::size_t left = on.usage().available_bytes; plan.bytes > left) {
    throw error(
        fmt::format("{} has only {}; choose a smaller --size", on.info().name, format_bytes(left)));
  }
  return plan;
}

void run_idle(const idle_arguments& given) {
  const device on = given.device ? open(*given.device) : open();
  idle_report report{on.info(), plan_for(given, on), {}};
  {
    progress_bar bar("measuring");
    const std::size_t count = idle_variants.size();
    const std::size_t steps = count * (static_cast<std::size_t>(given.rounds) + 1);
    std::optional<std::uint64_t> checksum;
    for (std::size_t step = 0; step < steps; ++step) {
      bar.show(static_cast<double>(step) / static_cast<double>(steps));
      const std::size_t round = step / count;
      const std::size_t which = (step + round) % count;  // each round starts with another
      const idle_trial trial = run_idle_trial(on, report.plan, idle_variants.at(which));
      if (std::exchange(checksum, trial.checksum).value_or(trial.checksum) != trial.checksum) {
        throw error(fmt::format("the {} frame has other contents than those before it",
                                idle_variants.at(which).name));
      }
      if (round != 0) report.of.at(which).push_back(trial);
    }
  }
  (given.json ? print_idle_json : print_idle_text)(report);
}

}  // namespace

void add_idle(CLI::App& app) {
  const auto given = std::make_shared<idle_arguments>();
  CLI::App* command = app.add_subcommand("idle", "Measure the first frame after a pause");
  command->add_option("--device", given->device, "By default the first GPU, or else cpu")
      ->type_name("NAME");
  command->add_option("--size", given->size, "What a frame writes (2GiB)")->type_name("SIZE");
  command->add_option("--pause", given->pause, "Between frames (8 on metal, else 0.5)")
      ->type_name("SECONDS");
  command->add_option("--lead", given->lead, "From prepare() to its frame (0.5)")
      ->type_name("SECONDS");
  command->add_option("--rounds", given->rounds, "That count, after one that does not (5)");
  command->add_flag("--json", given->json, "Print one JSON object");
  command->callback([given] { run_idle(*given); });
}

}  // namespace weir::cli
