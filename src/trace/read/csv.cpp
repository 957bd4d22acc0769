#include "trace/read/csv.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/numbers.hpp"
#include "trace/read/limits.hpp"

namespace weir::detail {
namespace {

std::string normalised(std::string_view field, bool keep_case) {
  field.remove_prefix(std::min(field.find_first_not_of(" \t"), field.size()));
  std::string text(field.substr(0, field.find_last_not_of(" \t") + 1));
  if (keep_case) return text;
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

bool is_blank(const std::string& field) {
  return field.empty();
}

}  // namespace

csv_table::csv_table(std::string_view text, char separator, std::size_t rows_above)
    : rest_(text), ends_with_a_line_(text.ends_with('\n') || text.ends_with('\r')) {
  csv_init(&parser_, CSV_REPALL_NL);
  csv_set_delim(&parser_, static_cast<unsigned char>(separator));
  csv_set_space_func(&parser_, [](unsigned char c) { return c == ' ' ? 1 : 0; });
  csv_set_blk_size(&parser_, 64 * kib);
  for (std::size_t i = 0; i < rows_above; ++i) next_row();
  if (next_row()) header_ = fields_;
  while (!header_.empty() && header_.back().empty()) header_.pop_back();
}

bool csv_table::has_column(std::string_view name) const {
  return std::find(header_.begin(), header_.end(), name) != header_.end();
}

std::optional<std::size_t> csv_table::find_column(names any_of) const {
  std::optional<std::size_t> found;
  for (std::size_t i = 0; i < header_.size(); ++i) {
    if (std::find(any_of.begin(), any_of.end(), header_[i]) == any_of.end()) continue;
    if (found) refuse(fmt::format("columns {} and {} mean the same", header_[*found], header_[i]));
    found = i;
  }
  return found;
}

std::size_t csv_table::column(names any_of) const {
  if (const auto found = find_column(any_of)) return *found;
  refuse(fmt::format("the header has no column {}", fmt::join(any_of, " or ")));
}

std::int64_t csv_table::integer(std::size_t column) const {
  std::string_view digits = text(column);
  // As pandas and spreadsheets write whole numbers. A third zero could be a group of thousands.
  if (digits.ends_with(".0") || digits.ends_with(".00"))
    digits = digits.substr(0, digits.rfind('.'));
  if (const auto value = parse_number<std::int64_t>(digits)) return *value;
  refuse_field(column, "a 64-bit whole number in plain digits");
}

std::uint64_t csv_table::handle(std::size_t column) const {
  const std::string_view field = text(column);
  if (field == "(nil)") return 0;
  if (const auto value =
          parse_number<std::uint64_t>(field.substr(field.starts_with("0x") ? 2 : 0), 16)) {
    return *value;
  }
  refuse_field(column, "a 64-bit hexadecimal number");
}

void csv_table::refuse_field(std::size_t column, std::string_view expected) const {
  std::string shown(text(column).substr(0, 40));
  std::replace(shown.begin(), shown.end(), '\0', '?');  // it would end the message
  throw bad_trace(fmt::format(R"({} is "{}", which is not {})", header_[column], shown, expected));
}

bool csv_table::next_row() {
  while (parse_row()) {
    if (!std::all_of(fields_.begin(), fields_.end(), is_blank)) return true;
  }
  return false;
}

/// Feeds the parser a line at a time, so that the line of each row is known.
bool csv_table::parse_row() {
  const auto on_field = [](void* bytes, std::size_t size, void* table) {
    csv_table& self = *static_cast<csv_table*>(table);
    self.fields_.push_back(
        normalised({static_cast<char*>(bytes), size}, self.fields_.size() == self.kept_column_));
  };
  const auto on_row = [](int, void* table) { static_cast<csv_table*>(table)->row_ended_ = true; };
  const auto ends_line = [](char c) { return c == '\n' || c == '\r'; };

  if (rest_.empty()) return false;
  fields_.clear();
  row_ended_ = false;
  row_line_ = lines_read_ + 1;
  for (std::size_t row_bytes = 0; !row_ended_ && !rest_.empty(); ++lines_read_) {
    const auto length = static_cast<std::size_t>(
        std::find_if(rest_.begin(), rest_.end(), ends_line) - rest_.begin());
    row_bytes += length + 1;
    if (row_bytes > trace_limits::csv_row_bytes + 1) {
      refuse(fmt::format("the row is longer than the limit of {}; is a quote left open?",
                         format_bytes(trace_limits::csv_row_bytes)));
    }
    if (csv_parse(&parser_, rest_.data(), length, on_field, on_row, this) != length) {
      throw std::bad_alloc();
    }
    csv_parse(&parser_, "\n", 1, on_field, on_row, this);
    rest_.remove_prefix(length);
    rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : std::min<std::size_t>(rest_.size(), 1));
  }
  if (!row_ended_ && !header_.empty()) refuse("a quote is never closed");
  return row_ended_;
}

void csv_table::check_width() const {
  const auto width = static_cast<std::ptrdiff_t>(header_.size());
  if (std::ssize(fields_) >= width &&
      std::all_of(fields_.begin() + width, fields_.end(), is_blank)) {
    return;
  }
  throw bad_trace(
      fmt::format("the row has {} fields and the header {}{}", fields_.size(), width,
                  rest_.empty() && std::ssize(fields_) < width ? "; the file is cut short" : ""));
}

void csv_table::refuse(std::string_view reason) const {
  throw bad_trace(fmt::format("line {}: {}", row_line_, reason));
}

}  // namespace weir::detail
