// Telling the formats apart.

#include "trace/read/trace.hpp"

#include <algorithm>
#include <array>

#include "trace/read/csv.hpp"
#include "trace/read/file.hpp"
#include "trace/read/history.hpp"
#include "trace/read/limits.hpp"
#include "trace/read/readers.hpp"

namespace weir::detail {
namespace {

struct detected {
  trace_format format;
  char separator = ',';
};

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

[[noreturn]] void refuse_foreign(std::string_view start) {
  constexpr std::array<std::array<std::string_view, 2>, 4> known{{
      {"version https://git-lfs", "a Git LFS pointer, not the file itself; run `git lfs pull`"},
      {"\xFF\xFE", "UTF-16 text; save it as UTF-8"},
      {"\xFE\xFF", "UTF-16 text; save it as UTF-8"},
      {"PK\x03\x04", "a zip archive, workbook or saved model; unpack it, or save it as CSV"},
  }};
  for (const auto& [signature, reason] : known) {
    if (start.starts_with(signature)) throw bad_trace(std::string(reason));
  }
  throw bad_trace(
      "line 1: not a PyTorch snapshot or profile, nor a CSV that starts with the header of an RMM "
      "log (Action,Pointer,Size,Stream) or of a static problem (id,lower,upper,size)");
}

detected detect(std::string_view text) {
  if (text.starts_with('\x80')) return {trace_format::torch_snapshot};

  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) {
    throw bad_trace(text.size() < trace_limits::csv_row_bytes
                        ? "the file is empty"
                        : "the file starts with nothing but blank space");
  }
  if (text[first] == '{' || text[first] == '[') return {trace_format::kineto};
  // Spreadsheets separate by semicolons where the comma is the decimal sign.
  for (const char separator : {',', ';', '\t'}) {
    const csv_table table(text.substr(0, trace_limits::csv_row_bytes), separator);
    if (is_rmm_csv(table)) return {trace_format::rmm_csv, separator};
    if (is_static_csv(table)) return {trace_format::static_csv, separator};
  }
  refuse_foreign(text);
}

}  // namespace

std::string_view name_of(trace_format format) {
  constexpr std::array names{"static_csv", "torch_snapshot", "kineto", "rmm_csv"};
  return names.at(static_cast<std::size_t>(format));
}

trace read_one_device(const device_counts& allocations, const read_options& options,
                      const std::function<trace(std::int64_t, history*)>& read) {
  const auto fewer = [](const auto& a, const auto& b) { return a.second < b.second; };
  const std::int64_t chosen = options.device.value_or(
      std::max_element(allocations.begin(), allocations.end(), fewer)->first);
  if (!allocations.contains(chosen)) {
    std::string known;
    for (const auto& each : allocations) known.append(" ").append(std::to_string(each.first));
    throw bad_trace("no events of device " + std::to_string(chosen) + "; there are those of" +
                    known);
  }
  trace made = read(chosen, options.details);
  made.device = chosen;
  made.other_devices = allocations.size() - 1;
  for (const auto& [device, count] : allocations) {
    if (options.details == nullptr || device == chosen || count == 0) continue;
    const trace other = read(device, nullptr);
    options.details->other_devices.push_back(
        {device, count, other.peak_live_bytes, other.recorded_peak_reserved_bytes});
  }
  return made;
}

trace read_trace(const std::filesystem::path& file, const read_options& options) {
  unpacked_file input(file);
  if (input.contents().starts_with(byte_order_mark)) input.drop_front(byte_order_mark.size());
  const auto [format, separator] = detect(input.contents());
  if (format == trace_format::kineto) return read_kineto(input, options);
  input.read_rest();
  if (format == trace_format::torch_snapshot) return read_torch_snapshot(input.contents(), options);
  csv_table table(input.contents(), separator);
  const auto read = format == trace_format::rmm_csv ? read_rmm_csv : read_static_csv;
  return read_one_device({{0, 0}}, options, [&](std::int64_t /*only*/, history* details) {
    return read(table, details);
  });
}

}  // namespace weir::detail
