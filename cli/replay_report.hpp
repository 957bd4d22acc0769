#pragma once

#include <string>

#include "trace/replay/replay.hpp"
#include "trace/replay/torch_replay.hpp"

namespace weir::cli {

struct replay_report {
  const std::string& file;
  const detail::trace& recorded;
  const detail::whole_run& whole;  ///< What was played, if there is a budget.
  const device_info& device;
  const detail::replay_options& options;
  const detail::replay_result& result;
};

void print_as_json(const replay_report& report);
void print_as_text(const replay_report& report);

struct model_report {
  const std::string& file;
  const detail::trace& recorded;
  const detail::whole_run& whole;
  detail::torch_settings settings;
  std::optional<std::size_t> card_bytes;
  detail::torch_outcome outcome;
};

void print_model_as_json(const model_report& report);
void print_model_as_text(const model_report& report);

}  // namespace weir::cli
