#pragma once

#include <csv.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/read/trace.hpp"

namespace weir::detail {

/// CSV text with a header, row by row. Letter case, quotes, spaces around fields, blank rows and
/// the kind of line end make no difference: every field comes out trimmed and in lower case.
class csv_table {
 public:
  using names = std::initializer_list<std::string_view>;

  /// Reads the header, which has so many rows above it.
  csv_table(std::string_view text, char separator, std::size_t rows_above);

  [[nodiscard]] bool has_column(std::string_view name) const;
  /// The column that has one of these names. Throws if several do.
  [[nodiscard]] std::optional<std::size_t> find_column(names any_of) const;
  /// As `find_column`, but throws if there is none.
  [[nodiscard]] std::size_t column(names any_of) const;

  /// Calls `read()` with each row as the current one, and adds the line to what it throws.
  /// With `cut_short`, a last row that has no line end and is refused sets that instead.
  template <class Read>
  void for_each_row(Read read, bool* cut_short = nullptr) {
    while (next_row()) {
      try {
        check_width();
        read();
      } catch (const bad_trace& failure) {
        if (cut_short == nullptr || !is_unended()) refuse(failure.what());
        *cut_short = true;
      }
    }
  }

  /// This column's fields are only trimmed.
  void keep_case(std::size_t column) { kept_column_ = column; }
  [[nodiscard]] bool is_unended() const { return rest_.empty() && !ends_with_a_line_; }

  [[nodiscard]] std::string_view text(std::size_t column) const { return fields_[column]; }
  [[nodiscard]] std::int64_t integer(std::size_t column) const;
  /// Hexadecimal, with or without `0x`; or `(nil)`.
  [[nodiscard]] std::uint64_t handle(std::size_t column) const;
  /// Throws `bad_trace`, quoting a field of the current row.
  [[noreturn]] void refuse_field(std::size_t column, std::string_view expected) const;

 private:
  bool next_row();
  bool parse_row();
  void check_width() const;
  [[noreturn]] void refuse(std::string_view reason) const;

  std::string_view rest_;
  bool ends_with_a_line_;
  std::size_t kept_column_ = SIZE_MAX;
  csv_parser parser_{};
  std::unique_ptr<csv_parser, decltype(&csv_free)> parser_cleanup_{&parser_, &csv_free};
  std::vector<std::string> header_;
  std::vector<std::string> fields_;
  bool row_ended_ = false;
  std::size_t lines_read_ = 0;
  std::size_t row_line_ = 0;
};

}  // namespace weir::detail
