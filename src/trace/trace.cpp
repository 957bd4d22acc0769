// Telling the formats apart.

#include "trace/trace.hpp"

#include <array>

#include "trace/csv.hpp"
#include "trace/file.hpp"
#include "trace/limits.hpp"
#include "trace/readers.hpp"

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

trace read_trace(const std::filesystem::path& file) {
  unpacked_file input(file);
  if (input.contents().starts_with(byte_order_mark)) input.drop_front(byte_order_mark.size());
  const auto [format, separator] = detect(input.contents());
  if (format == trace_format::kineto) return read_kineto(input);
  input.read_rest();
  if (format == trace_format::torch_snapshot) return read_torch_snapshot(input.contents());
  csv_table table(input.contents(), separator);
  return format == trace_format::rmm_csv ? read_rmm_csv(table) : read_static_csv(table);
}

}  // namespace weir::detail
