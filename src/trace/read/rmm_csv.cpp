// Logs of RMM's `logging_resource_adaptor` and weir's recordings: one row for each call, in order.
//
// The per-thread default stream (0x2) is a stream for each thread. Rows with a null pointer are
// ignored. A file that was cut inside its very last field cannot be told from a whole one.

#include "core/numbers.hpp"
#include "core/sizes.hpp"
#include "trace/read/builder.hpp"
#include "trace/read/csv.hpp"
#include "trace/read/readers.hpp"
#include "trace/read/recording_notes.hpp"

namespace weir::detail {
namespace {

constexpr std::uint64_t per_thread_default_stream = 0x2;

/// Turns HH:MM:SS.ffffff into seconds that go on past midnight.
class day_clock {
 public:
  std::optional<double> read(std::string_view time) {
    if (time.size() != 15) return std::nullopt;
    const auto part = [&](std::size_t at, std::size_t digits) {
      return parse_number<int>(time.substr(at, digits)).value_or(0);
    };
    const double now = part(0, 2) * 3600 + part(3, 2) * 60 + part(6, 2) + part(9, 6) * 1e-6;
    if (std::exchange(last_, now) > now + day / 2) days_ += day;
    return days_ + now;
  }

 private:
  static constexpr double day = 86'400;
  double last_ = 0;
  double days_ = 0;
};

class rmm_reader {
 public:
  rmm_reader(csv_table& table, history* details, reading_for purpose)
      : table_(table), builder_(trace_format::rmm_csv, details), purpose_(purpose) {
    if (details != nullptr) notes_.emplace(*details, builder_);
    if (label_) table.keep_case(*label_);
  }

  trace read() {
    bool cut_short = false;
    // A crash is what explaining and weir's own recordings are for.
    table_.for_each_row([&] { read_row(); },
                        purpose_ == reading_for::footprint || label_ ? &cut_short : nullptr);
    trace made = builder_.finish();
    made.cut_short = cut_short;
    return made;
  }

 private:
  void read_row() {
    // weir ends every row, so here a label may have lost its end.
    if (by_weir_ && table_.is_unended()) throw bad_trace("the row is cut short");
    const std::string_view call = table_.text(action_);
    const bool failed = call == "allocate failure";
    if (call != "allocate" && call != "free" && !failed) {
      table_.refuse_field(action_, "allocate, free or allocate failure");
    }
    const std::uint64_t address = table_.handle(pointer_);
    // A failed request can be for SIZE_MAX.
    const std::int64_t bytes = failed && parse_number<std::uint64_t>(table_.text(size_)) > INT64_MAX
                                   ? INT64_MAX
                                   : table_.integer(size_);
    recorded_stream on{table_.handle(stream_)};
    if (on.handle == per_thread_default_stream && thread_) {
      on.thread = std::hash<std::string_view>{}(table_.text(*thread_));
    }
    const std::string_view label = label_ ? table_.text(*label_) : "";
    const std::int64_t stack_number = by_weir_ && stack_ ? table_.integer(*stack_) : 0;
    if (address == 0 && !failed) {  // a request for 0 bytes
      by_weir_ |= label.starts_with("weir:pool ");
      if (notes_) notes_->read(label, stack_number);
      return;
    }
    if (notes_ && time_) builder_.set_time(clock_.read(table_.text(*time_)));
    if (call == "free") return builder_.free(address, on, bytes);
    const stack_id stack = notes_ ? notes_->stack_of(label, stack_number) : 0;
    if (!failed) return builder_.allocate(address, bytes, on, stack);
    failed_request request = notes_ ? notes_->take_failure() : failed_request{};
    request.bytes = at_least_zero(bytes);
    request.stack = stack;
    builder_.out_of_memory(request, on);
  }

  csv_table& table_;
  std::size_t action_ = table_.column({"action"});
  std::size_t pointer_ = table_.column({"pointer"});
  std::size_t size_ = table_.column({"size"});
  std::size_t stream_ = table_.column({"stream"});
  std::optional<std::size_t> thread_ = table_.find_column({"thread"});
  std::optional<std::size_t> time_ = table_.find_column({"time"});
  std::optional<std::size_t> label_ = table_.find_column({"label"});
  std::optional<std::size_t> stack_ = table_.find_column({"stack"});
  trace_builder builder_;
  reading_for purpose_;
  std::optional<recording_notes> notes_;
  day_clock clock_;
  bool by_weir_ = false;
};

}  // namespace

bool is_rmm_csv(const csv_table& table) {
  return table.has_column("action") && table.has_column("pointer") && table.has_column("size") &&
         table.has_column("stream");
}

trace read_rmm_csv(csv_table& table, history* details, reading_for purpose) {
  trace made = rmm_reader(table, details, purpose).read();
  if (details != nullptr) name_empty_stacks(*details);
  return made;
}

}  // namespace weir::detail
