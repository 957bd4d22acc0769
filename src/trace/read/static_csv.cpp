// Static allocation problems: one row for each buffer, with its lifetime in abstract steps.
//
// The columns may also be called `buffer` or `buffer_id`, `start` or `begin`, and `end`, which
// unlike `upper` is inclusive. Others, such as `alignment`, are ignored.

#include <algorithm>
#include <tuple>
#include <vector>

#include <fmt/core.h>

#include "trace/read/builder.hpp"
#include "trace/read/csv.hpp"
#include "trace/read/readers.hpp"

namespace weir::detail {

bool is_static_csv(const csv_table& table) {
  return table.has_column("size") &&
         (table.has_column("lower") || table.has_column("start") || table.has_column("begin"));
}

trace read_static_csv(csv_table& table, history* details) {
  const std::size_t id = table.column({"id", "buffer", "buffer_id"});
  const std::size_t lower = table.column({"lower", "start", "begin"});
  const std::size_t upper = table.column({"upper", "end"});
  const std::size_t size = table.column({"size"});
  const bool inclusive = table.has_column("end");

  struct change {
    std::int64_t step;
    bool allocates;  // so that at one step, the frees sort first
    std::uint32_t row;
    std::int64_t bytes;

    bool operator<(const change& other) const {
      return std::tie(step, allocates, row) < std::tie(other.step, other.allocates, other.row);
    }
  };
  std::vector<change> changes;
  std::vector<stack_id> names;
  std::uint64_t sum = 0;
  table.keep_case(id);
  table.for_each_row([&] {
    const std::int64_t first = table.integer(lower);
    const std::int64_t written = table.integer(upper);
    if (inclusive && written == INT64_MAX) table.refuse_field(upper, "a step that has a next one");
    const std::int64_t after = written + (inclusive ? 1 : 0);
    if (after <= first) {
      throw bad_trace(fmt::format("the lifetime from {} to {} is empty", first, written));
    }
    const std::int64_t bytes = table.integer(size);
    if (bytes < 0) table.refuse_field(size, "0 or more");
    const bool is_total =
        table.text(id) == "Total" || table.text(id) == "TOTAL" || table.text(id) == "total";
    if (is_total && static_cast<std::uint64_t>(bytes) == sum) {
      throw bad_trace("this row adds up the others, and is no buffer; remove it");
    }
    sum += static_cast<std::uint64_t>(bytes);
    const auto row = static_cast<std::uint32_t>(changes.size() / 2);
    names.push_back(details != nullptr ? details->stacks.add_label(table.text(id)) : 0);
    changes.push_back({first, true, row, bytes});
    changes.push_back({after, false, row, bytes});
  });
  std::sort(changes.begin(), changes.end());

  trace_builder builder(trace_format::static_csv, details);
  for (const change& each : changes) {
    if (each.allocates) {
      builder.allocate(each.row, each.bytes, {}, names[each.row]);
    } else {
      builder.free(each.row);
    }
  }
  return builder.finish();
}

}  // namespace weir::detail
