// Logs of RMM's `logging_resource_adaptor`: one row for each call, in order.

#include "trace/builder.hpp"
#include "trace/csv.hpp"
#include "trace/readers.hpp"

namespace weir::detail {
namespace {

constexpr std::uint64_t per_thread_default_stream = 0x2;

}  // namespace

bool is_rmm_csv(const csv_table& table) {
  return table.has_column("action") && table.has_column("pointer") && table.has_column("size") &&
         table.has_column("stream");
}

trace read_rmm_csv(csv_table& table) {
  const std::size_t action = table.column({"action"});
  const std::size_t pointer = table.column({"pointer"});
  const std::size_t size = table.column({"size"});
  const std::size_t stream = table.column({"stream"});
  const auto thread = table.find_column({"thread"});

  trace_builder builder(trace_format::rmm_csv);
  table.for_each_row([&] {
    const std::string_view call = table.text(action);
    if (call == "allocate failure") return builder.out_of_memory();
    if (call != "allocate" && call != "free") {
      table.refuse_field(action, "allocate, free or allocate failure");
    }
    const std::uint64_t address = table.handle(pointer);
    const std::int64_t bytes = table.integer(size);
    recorded_stream on{table.handle(stream)};
    if (on.handle == per_thread_default_stream && thread) {
      on.thread = std::hash<std::string_view>{}(table.text(*thread));
    }
    if (address == 0) return;  // a request for 0 bytes
    if (call == "free") return builder.free(address, on);
    builder.allocate(address, bytes, on);
  });
  return builder.finish();
}

}  // namespace weir::detail
