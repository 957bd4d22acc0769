#include "memory/record/rows.hpp"

#include <array>
#include <cerrno>
#include <cinttypes>
#include <system_error>

namespace weir::detail {
namespace {

/// A row must stay within what readers take.
constexpr std::size_t longest_label = 4096;

[[noreturn]] void refuse_recording(const std::string& path) {
  throw error("cannot write the recording " + path + ": " + std::generic_category().message(errno));
}

std::string numbers(std::initializer_list<std::uint64_t> all) {
  std::string text;
  for (const std::uint64_t each : all) text.append(" ").append(std::to_string(each));
  return text;
}

}  // namespace

std::string as_plain_field(std::string_view text, std::string_view also) {
  std::string plain;
  for (const char c : text.substr(0, longest_label)) {
    const auto code = static_cast<unsigned char>(c);
    const std::string_view special = plain.empty() ? "%,;\"=+-@ " : "%,;\"";
    if (code < ' ' || special.find(c) != std::string_view::npos ||
        also.find(c) != std::string_view::npos) {
      constexpr std::string_view digits = "0123456789ABCDEF";
      plain += {'%', digits[code / 16], digits[code % 16]};
    } else {
      plain += c;
    }
  }
  return plain;
}

recording_start::recording_start(const pool_state& pool)
    : about(numbers({pool.block_alignment(), pool.rules().page_bytes,
                     pool.device().traits(pool.kind()).page_bytes}) +
            " " + as_plain_field(pool.device().info().name + ": " + pool.device().hardware())) {}

recording_row row_of(const out_of_memory& failure, const stream_state& on,
                     const room_figures& room) {
  return {.what = recording_row::failure,
          .bytes = std::min<std::size_t>(failure.requested_bytes, max_bytes),
          .stream = handle_in_recordings(on.id()),
          .figures = numbers({failure.largest_free_bytes, failure.pending_bytes, room.room_bytes,
                              room.beyond_budget_bytes, room.outside_bytes, room.graph_bytes})};
}

void row_printer::print_head(const recording_start& start) const {
  std::fprintf(to_, "Thread,Time,Action,Pointer,Size,Stream,Label%s\n",
               has_stacks_ ? ",Stack" : "");
  print_note("pool" + start.about);
}

void row_printer::print_state(const recording_start& start) const {
  if (start.dropped_events != 0) print_note("dropped" + numbers({start.dropped_events}));
  for (const auto& [begin, each] : start.held.by_start())
    print({recording_row::hold, begin, each.end - begin});
  for (const auto& [address, each] : start.older) {
    print_pieces(each);
    print_note("older" + numbers({address, each.bytes, each.stream}) + " " + each.label,
               each.stack);
  }
}

// A note is a request for 0 bytes, which other readers of RMM's logs skip.
void row_printer::print_note(const std::string& text, std::uint32_t stack) const {
  std::fprintf(to_, "0,00:00:00.000000,allocate,0x0,0,0x0,weir:%s", text.c_str());
  end_row(stack);
}

void row_printer::print_pieces(const recording_row& each) const {
  for (const extent& piece : each.pieces)
    print_note("piece" + numbers({piece.begin, piece.size()}));
}

void row_printer::end_row(std::uint32_t stack) const {
  has_stacks_ ? std::fprintf(to_, ",%" PRIu32 "\n", stack) : std::fputc('\n', to_);
}

void row_printer::print(const recording_row& each) const {
  if (each.what >= recording_row::hold)
    return print_note((each.what == recording_row::hold ? "hold" : "release") +
                      numbers({each.address, each.bytes}));
  if (each.what == recording_row::failure) print_note("short" + each.figures);
  if (each.what == recording_row::allocate) print_pieces(each);
  using namespace std::chrono;
  constexpr std::array actions{"allocate", "free", "allocate failure"};
  const auto micro = static_cast<std::uint64_t>(
      duration_cast<microseconds>(each.time.time_since_epoch() % days(1)).count());
  const auto second = static_cast<unsigned>(micro / 1'000'000);
  std::fprintf(to_, "%u,%02u:%02u:%02u.%06" PRIu64 ",%s,0x%" PRIx64 ",%" PRIu64 ",0x%" PRIx64 ",%s",
               each.thread, second / 3600, second / 60 % 60, second % 60, micro % 1'000'000,
               actions.at(each.what), each.address, each.bytes, each.stream, each.label.c_str());
  end_row(each.stack);
}

std::unique_ptr<output_file> create_recording(const std::string& path) {
  auto made = output_file::create(path);
  if (!made) refuse_recording(path);
  return made;
}

void flush_recording(output_file& file, const std::string& path) {
  if (!file.flush()) refuse_recording(path);
}

void replace_recording(const std::string& path, const std::function<void(std::FILE*)>& print) {
  const std::string draft = path + ".part";
  auto to = create_recording(draft);
  print(to->get());
  flush_recording(*to, path);
  to.reset();  // Windows does not rename an open file
  if (!output_file::replace(path, draft)) refuse_recording(path);
}

}  // namespace weir::detail
