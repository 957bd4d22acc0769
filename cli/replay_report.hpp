#pragma once

#include <string>

#include "trace/replay/replay.hpp"

namespace weir::cli {

struct replay_report {
  const std::string& file;
  const detail::trace& recorded;
  const device_info& device;
  const detail::replay_options& options;
  const detail::replay_result& result;
};

void print_as_json(const replay_report& report);
void print_as_text(const replay_report& report);

}  // namespace weir::cli
