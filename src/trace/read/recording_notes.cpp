#include "trace/read/recording_notes.hpp"

#include <algorithm>
#include <bit>

#include "core/numbers.hpp"
#include "core/sizes.hpp"

namespace weir::detail {
namespace {

std::string_view take_word(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find(' '));
  text.remove_prefix(std::min(word.size() + 1, text.size()));
  return word;
}

std::uint64_t take_number(std::string_view& text, std::uint64_t most = UINT64_MAX) {
  const auto number = parse_number<std::uint64_t>(take_word(text));
  if (!number || *number > most) throw bad_trace("a note of weir's lacks one of its numbers");
  return *number;
}

}  // namespace

void recording_notes::read(std::string_view note, std::int64_t stack) {
  const std::string_view kind = take_word(note);
  if (kind == "weir:pool") {
    into_.by_weir = into_.knows_holdings = true;
    into_.granule = std::bit_ceil(take_number(note, max_bytes));
    into_.in_pages = take_number(note) != 0;
    into_.could_use_pages = take_number(note) != 0;
    into_.hardware = decoded(note);
  } else if (kind == "weir:dropped") {
    into_.dropped_events = take_number(note);
  } else if (kind == "weir:hold" || kind == "weir:release") {
    builder_.change_holding({.address = take_number(note),
                             .bytes = take_number(note, max_bytes),
                             .taken = kind == "weir:hold",
                             .in_pages = into_.in_pages},
                            std::nullopt);
  } else if (kind == "weir:piece") {
    const std::uint64_t address = take_number(note, UINT64_MAX - max_bytes);
    into_.pieces[into_.blocks.size()].push_back({address, address + take_number(note, max_bytes)});
  } else if (kind == "weir:older") {
    const std::uint64_t address = take_number(note);
    const std::int64_t bytes = as_signed(take_number(note, max_bytes));
    const recorded_stream on{take_number(note)};
    builder_.add_older(address, bytes, on, stack_of(note, stack));
  } else if (kind == "weir:short") {
    failure_.largest_free_bytes = take_number(note, max_bytes);
    failure_.pending_bytes = take_number(note, max_bytes);
    failure_.available_bytes = take_number(note, max_bytes);
    if (note.empty()) return;
    failure_.beyond_budget_bytes = take_number(note, max_bytes);
    failure_.outside_bytes = take_number(note, max_bytes);
    failure_.graph_bytes = take_number(note, max_bytes);
  } else if (kind == "weir:context") {
    into_.context_bytes = take_number(note, max_bytes);
  } else if (kind == "weir:frame") {
    const std::int64_t line = as_signed(take_number(note, INT32_MAX));
    const std::string file = decoded(take_word(note));
    frames_.push_back(into_.stacks.add_frame(file, line, decoded(note)));
  } else if (kind == "weir:stack") {
    std::vector<std::uint32_t> frames;
    while (!note.empty()) {
      const std::uint64_t number = take_number(note, frames_.size());
      if (number != 0) frames.push_back(frames_[number - 1]);
    }
    stacks_.push_back(into_.stacks.add_stack(frames));
  }
}

stack_id recording_notes::stack_of(std::string_view label, std::int64_t number) {
  if (number < 0 || number >= std::ssize(stacks_))
    throw bad_trace("no note before it has its stack");
  const stack_id inside = stacks_[static_cast<std::size_t>(number)];
  const bool plain = label.find('%') == std::string_view::npos;
  return plain ? into_.stacks.add_label(label, inside)
               : into_.stacks.add_label(decoded(label), inside);
}

std::string recording_notes::decoded(std::string_view text) const {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool escaped = into_.by_weir && text[i] == '%' && i + 2 < text.size();
    const auto code =
        escaped ? parse_number<unsigned char>(text.substr(i + 1, 2), 16) : std::nullopt;
    plain += code ? static_cast<char>(*code) : text[i];
    if (code) i += 2;
  }
  return plain;
}

}  // namespace weir::detail
