#pragma once

#include <simdjson.h>

#include <cstddef>
#include <string>

#include "trace/read/kineto_events.hpp"
#include "trace/read/trace.hpp"

namespace weir::detail {

/// The JSON is nested too deeply, however the rest of it goes on.
class too_deep : public bad_trace {
 public:
  using bad_trace::bad_trace;
};

/// Appends the memory events, and with `names` the spans, of one whole JSON document, which starts
/// at `first_line` of its file. Returns whether the list of events is the last thing in it. Throws
/// `bad_trace` with the line. `parser` and `document` keep their memory for the next call.
bool parse_kineto_events(simdjson::ondemand::parser& parser, std::string& document,
                         std::size_t first_line, kineto_profile& found, stack_table* names);

}  // namespace weir::detail
