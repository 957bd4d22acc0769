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

/// Whether a quote with this after it is the end of a name, and not a part of it.
bool ends_a_name(std::string_view after, bool before_any_key) {
  const auto take = [&](std::string_view word) {
    after.remove_prefix(std::min(after.find_first_not_of(spaces), after.size()));
    if (!after.starts_with(word)) return false;
    after.remove_prefix(word.size());
    return true;
  };
  if (take("}")) return take(",") || take("]") || take("}");
  const std::initializer_list<std::string_view> keys{
      R"("pid":)", R"("tid":)", R"("ph":)",   R"("cat":)",
      R"("ts":)",  R"("dur":)", R"("args":)", R"("totalGlobalMem":)"};
  return take(",") && (before_any_key ? take("\"") : std::ranges::any_of(keys, take));
}

/// `text` starts with the name.
std::size_t end_of_name(std::string_view text) {
  std::size_t end = 0;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2U : 1U;
  if (end < text.size() && ends_a_name(text.substr(end + 1, 80), true)) return end;
  end = text.find('"');
  while (end != nowhere && !ends_a_name(text.substr(end + 1, 80), false))
    end = text.find('"', end + 1);
  // A name that runs into the next event was not one of the profiler's.
  return text.substr(0, end).find(R"("ph":)") == nowhere ? end : nowhere;
}

/// The profiler writes names as they come, with quotes, backslashes, control characters and bytes
/// that are not UTF-8. Replaces those, and says whether it found any.
bool mend_names(std::string& text) {
  constexpr std::size_t longest_name = 64 * kib;
  const std::string given = text;
  const std::string_view all = given;
  for (std::size_t at = 0; at < all.size();) {
    const std::string_view line = all.substr(at, all.find('\n', at) - at);
    if (!simdjson::validate_utf8(line)) {
      std::replace_if(
          &text[at], &text[at + line.size()], [](unsigned char c) { return c > 127; }, '?');
    }
    at += line.size() + 1;
  }
  constexpr std::string_view key = R"("name": ")";
  for (std::size_t at = all.find(key); at != nowhere; at = all.find(key, at)) {
    const std::size_t start = at + key.size();
    const std::string_view rest = all.substr(start, longest_name);
    const std::size_t end = end_of_name(rest);
    at = start + (end == nowhere ? rest.size() : end);
    if (end == nowhere) continue;
    for (std::size_t i = start; i < at; ++i) {
      if (text[i] == '"') text[i] = '\'';
      if (text[i] == '\\') text[i] = '/';
      if (static_cast<unsigned char>(text[i]) < ' ') text[i] = ' ';
    }
  }
  return text != given;
}

}  // namespace

kineto_profile read_kineto_profile(unpacked_file& json, stack_table* names) {
  const bool bare_list = json.contents()[json.contents().find_first_not_of(spaces)] == '[';
  kineto_profile found;
  simdjson::ondemand::parser parser;
  std::string document;
  std::string_view opening;
  std::size_t line = 1;

  const auto parse = [&](std::string_view text, std::string_view closing) {
    document.reserve(opening.size() + text.size() + closing.size() + simdjson::SIMDJSON_PADDING);
    document.assign(opening).append(text).append(closing);
    const auto [events, spans] = std::pair(found.events.size(), found.spans.size());
    try {
      return parse_kineto_events(parser, document, line, found, names);
    } catch (const bad_trace&) {
      document.resize(opening.size() + text.size() + closing.size());
      if (!mend_names(document)) throw;
    }
    found.events.resize(events);
    found.spans.resize(spans);
    return parse_kineto_events(parser, document, line, found, names);
  };
  const auto parses_up_to = [&](std::size_t cut) {
    const auto [events, spans] = std::pair(found.events.size(), found.spans.size());
    try {
      if (parse(json.contents().substr(0, cut), bare_list ? "]" : "]}") && cut != nowhere)
        return true;
    } catch (const too_deep&) {
      throw;
    } catch (const bad_trace&) {
      // Only the last attempt can tell whose fault that is.
    }
    found.events.resize(events);
    found.spans.resize(spans);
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
  return found;
}

}  // namespace weir::detail
