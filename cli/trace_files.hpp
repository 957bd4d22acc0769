// The files that commands on traces read and write.
#pragma once

#include <string>
#include <string_view>

#include "trace/read/trace.hpp"

namespace weir::cli {

inline constexpr const char* trace_help =
    "A recording, a PyTorch snapshot or profile, an RMM log or a static problem; may be packed, or "
    "- for standard input";

/// Puts the file's name in a refusal, and warns on standard error if it is cut short.
detail::trace read_trace_file(const std::string& file, const detail::read_options& options);

/// Refuses before the run what can be known before it. The file is not touched.
void check_destination(std::string_view flag, const std::string& file, const std::string& trace);
void write_file(const std::string& file, std::string_view contents);

/// "PyTorch snapshot of device 1, one of 2: 36 allocations and 26 frees on 1 stream"
std::string describe(const detail::trace& recorded);

}  // namespace weir::cli
