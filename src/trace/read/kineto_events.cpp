// Reads a profile of any size in little memory, with a parser that takes only whole documents.
//
// The text is cut at what looks like the end of an event, and closed with the brackets that would
// end the file there. If that parses, the cut was right. If it does not, the cut was inside a
// string or an event, or the file is bad: twice as much text is tried, until the end of the file
// decides.

#include "trace/read/kineto_events.hpp"

#include <algorithm>

#include "core/sizes.hpp"
#include "trace/read/kineto_parser.hpp"
#include "trace/read/trace.hpp"

namespace weir::detail {
namespace {

/// With the parser's index of it, this much text stays in the processor's cache.
constexpr std::size_t window_bytes = 256 * kib;
constexpr std::string_view spaces = " \t\r\n";
constexpr std::size_t nowhere = std::string_view::npos;

/// The position of the last comma that stands between `}` and `{`.
std::size_t last_cut(std::string_view text) {
  for (std::size_t at = text.rfind(','); at != nowhere && at != 0; at = text.rfind(',', at - 1)) {
    const std::size_t before = text.find_last_not_of(spaces, at - 1);
    const std::size_t after = text.find_first_not_of(spaces, at + 1);
    if (before != nowhere && after != nowhere && text[before] == '}' && text[after] == '{')
      return at;
  }
  return nowhere;
}

}  // namespace

std::deque<kineto_event> find_kineto_events(unpacked_file& json) {
  const bool bare_list = json.contents()[json.contents().find_first_not_of(spaces)] == '[';
  std::deque<kineto_event> events;
  simdjson::ondemand::parser parser;
  std::string document;
  std::string_view opening;
  std::size_t line = 1;

  const auto parse = [&](std::string_view text, std::string_view closing) {
    document.reserve(opening.size() + text.size() + closing.size() + simdjson::SIMDJSON_PADDING);
    document.assign(opening).append(text).append(closing);
    return parse_kineto_events(parser, document, line, events);
  };
  const auto parses_up_to = [&](std::size_t cut) {
    const std::size_t known = events.size();
    try {
      if (parse(json.contents().substr(0, cut), bare_list ? "]" : "]}") && cut != nowhere)
        return true;
    } catch (const too_deep&) {
      throw;
    } catch (const bad_trace&) {
      // Only the last attempt can tell whose fault that is.
    }
    events.resize(known);
    return false;
  };

  for (std::size_t wanted = window_bytes;;) {
    json.read_up_to(wanted);
    if (json.at_end()) break;
    const std::string_view text = json.contents();
    const std::size_t cut = last_cut(text);
    if (!parses_up_to(cut)) {
      wanted = 2 * text.size();
      continue;
    }
    line += static_cast<std::size_t>(std::count(text.data(), text.data() + cut, '\n'));
    json.drop_front(cut + 1);
    opening = bare_list ? "[" : R"({"traceEvents":[)";
    wanted = window_bytes;
  }
  parse(json.contents(), "");
  return events;
}

}  // namespace weir::detail
