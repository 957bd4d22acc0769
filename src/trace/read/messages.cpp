// Logs with an allocator's error in them, or with `memory_summary()`. All else in them is passed
// over.

#include <algorithm>
#include <cmath>

#include "core/numbers.hpp"
#include "trace/read/builder.hpp"
#include "trace/read/file.hpp"
#include "trace/read/limits.hpp"
#include "trace/read/readers.hpp"

namespace weir::detail {
namespace {

using figure = reported_figures::figure;
constexpr auto not_found = std::string_view::npos;

/// No message is longer, with all that terminals and launchers put into it.
constexpr std::size_t message_bytes = 12 * kib;
constexpr std::size_t bytes_before = 512;

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

/// How long the colour, the rank's prefix or the escape of JSON is that the text begins with.
std::size_t clutter_at(std::string_view text) {
  for (const std::string_view escape : {"\x1b[", "\\u001b[", "\\x1b[", "\\033["}) {
    if (text.starts_with(escape))
      return std::min(text.find_first_not_of("0123456789;", escape.size()), text.size() - 1) + 1;
  }
  for (const std::string_view prefix : {"[rank", "[default"}) {
    if (const std::size_t end = text.substr(0, 24).find("]:");
        text.starts_with(prefix) && end != not_found)
      return end + 2;
  }
  return text.starts_with("\\n") || text.starts_with("\\r") ? 2 : 0;
}

/// Words, with one space between them. Lines may have been wrapped, and framed by a box.
std::string plain(std::string_view text) {
  std::string words;
  while (!text.empty()) {
    const std::size_t clutter = clutter_at(text);
    const bool is_colour = clutter > 2 && text.front() != '[';
    const char c = text.front();
    if (clutter == 0 && c > ' ' && c <= '~' && c != '"') {
      words += c;
    } else if (!is_colour && !words.ends_with(' ')) {
      words += ' ';
    }
    text.remove_prefix(std::max<std::size_t>(clutter, 1));
  }
  return words;
}

/// As in "1.50 GiB" or "512B". It takes that off the text.
figure take_size(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" :=|,"), text.size()));
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  const auto whole = parse_number<std::uint64_t>(digits.substr(0, digits.find('.')));
  if (!whole) return std::nullopt;
  const std::string_view decimals =
      digits.substr(std::min(digits.find('.'), digits.size() - 1) + 1, 9);
  text.remove_prefix(digits.size());
  if (text.starts_with(' ')) text.remove_prefix(1);
  const std::size_t unit =
      text.empty() ? not_found
                   : std::string_view("BKMGTPE").find(text.front() == 'b' ? 'B' : text.front());
  if (unit == not_found) return std::nullopt;
  text.remove_prefix(std::min(text.find_first_of(" ,;)].|"), text.size()));
  const double count = static_cast<double>(*whole) +
                       static_cast<double>(parse_number<std::uint64_t>(decimals).value_or(0)) /
                           std::pow(10, decimals.size());
  return static_cast<std::uint64_t>(
      std::min(std::ldexp(count, 10 * static_cast<int>(unit)), static_cast<double>(max_bytes)));
}

std::string_view text_after(std::string_view text, std::string_view words) {
  const std::size_t at = text.find(words);
  return at != not_found ? text.substr(at + words.size()) : "";
}

figure size_after(std::string_view text, std::string_view words) {
  text = text_after(text, words);
  return take_size(text);
}

figure size_before(std::string_view text, std::string_view words) {
  const std::size_t end = text.find(words);
  if (end == not_found || end < 3) return std::nullopt;
  const std::size_t unit = text.rfind(' ', end - 1);
  if (unit == not_found || unit == 0) return std::nullopt;
  text.remove_prefix(text.find_last_not_of("0123456789.", unit - 1) + 1);
  return take_size(text);
}

figure first_of(std::initializer_list<figure> all) {
  const auto* const found =
      std::ranges::find_if(all, [](const figure& each) { return each.has_value(); });
  return found != all.end() ? *found : std::nullopt;
}

std::uint64_t number_after(std::string_view text, std::string_view words) {
  text = text_after(text, words);
  return parse_number<std::uint32_t>(
             {text.begin(), std::find_if_not(text.begin(), text.end(), is_digit)})
      .value_or(0);
}

/// In a container, the job's own process is one of those that are named by their numbers.
figure memory_of_others(std::string_view text, std::uint64_t held) {
  std::vector<std::uint64_t> used;
  for (std::string_view rest = text; !(rest = text_after(rest, "Process ")).empty();) {
    if (const figure bytes = size_after(rest.substr(0, 40), " has ")) used.push_back(*bytes);
  }
  const bool names_itself = text.find("this process has") != not_found;
  if (used.empty()) return std::nullopt;
  std::ranges::sort(used);
  if (const auto own = std::ranges::lower_bound(used, held); !names_itself && own != used.end())
    used.erase(own);
  std::uint64_t sum = 0;
  for (const std::uint64_t each : used) sum = std::min<std::uint64_t>(sum + each, max_bytes);
  return sum;
}

reported_figures read_pytorchs(std::string_view text) {
  reported_figures said;
  const std::size_t next = text.find("out of memory. Tried", 8);
  text = text.substr(0, next);
  said.is_of_weir = text.find("weir: ") != not_found;
  said.device = as_signed(number_after(text, "GPU "));
  said.requested_bytes =
      text.find("more than 1EB") != not_found ? max_bytes : size_after(text, "Tried to allocate ");
  said.capacity_bytes =
      first_of({size_after(text, "total capacity of "), size_after(text, "total capacty of "),
                size_before(text, " total capacity;")});
  said.free_bytes = first_of({size_before(text, " is free"), size_before(text, " free;")});
  said.allowed_bytes = size_before(text, " allowed;");
  said.live_bytes =
      first_of({size_before(text, " is allocated by"), size_before(text, " already allocated")});
  said.held_bytes = size_before(text, " reserved in total");
  // Up to 1.3, "cached" was what is not allocated.
  if (const figure more =
          first_of({size_before(text, " is reserved by"), size_before(text, " cached)")});
      more && said.live_bytes)
    said.held_bytes = *said.live_bytes + *more;
  said.others_bytes = memory_of_others(text, said.held_bytes.value_or(0));
  return said;
}

/// With `backend:cudaMallocAsync`.
reported_figures read_drivers(std::string_view text) {
  return {.requested_bytes = size_after(text, "Requested"),
          .capacity_bytes = size_after(text, "Device limit"),
          .free_bytes = size_after(text, "Free (according to CUDA)"),
          .live_bytes = size_after(text, "Currently allocated")};
}

reported_figures read_summary(std::string_view text) {
  reported_figures said{.device = as_signed(number_after(text, "device ID ")),
                        .is_a_failure = false,
                        .earlier_failures = number_after(text, "OOMs: ")};
  std::string_view row = text_after(text, "Allocated memory");
  said.live_bytes = take_size(row);
  said.peak_live_bytes = take_size(row);
  row = text_after(text, "GPU reserved memory");
  said.held_bytes = take_size(row);
  said.peak_held_bytes = take_size(row);
  said.split_bytes = size_after(text, "Non-releasable memory");
  return said;
}

reported_figures read_rmms(std::string_view before, std::string_view text) {
  text = text.substr(0, 400);
  const std::size_t upstream = before.rfind("[Upstream ");
  reported_figures said{.platform = "RMM"};
  said.requested_bytes = text.starts_with("FAILURE") && upstream != not_found
                             ? size_after(before.substr(upstream), "[Upstream ")
                             : size_after(text, "to allocate ");
  std::string_view sizes = text_after(text, "current/max/try size");
  said.held_bytes = take_size(sizes);
  said.allowed_bytes = take_size(sizes);
  return said;
}

/// Each is short, since a line may be wrapped at any space.
constexpr std::array<std::string_view, 7> beginnings{"Tried",
                                                     "Currently allocated",
                                                     "memory summary,",
                                                     "FAILURE maximum pool",
                                                     "(failed to allocate",
                                                     "error: out of memory",
                                                     "error(2): out of memory"};

std::optional<reported_figures> read_one(std::size_t kind, std::string_view before,
                                         std::string_view text) {
  const bool is_of_memory = before.find("out of memory") != not_found;
  reported_figures said;
  switch (kind) {
    case 0:
      said = read_pytorchs(text);
      break;
    case 1:
      said = read_drivers(text);
      break;
    case 2:
      said = read_summary(text);
      break;
    case 3:
    case 4:
      said = read_rmms(before, text);
      break;
    default:
      return said;
  }
  if (kind == 2 ? !said.live_bytes : !said.requested_bytes || (kind < 2 && !is_of_memory))
    return std::nullopt;
  const std::string_view lead = before.substr(excess(before.size(), 24));
  for (const char* other : {"HIP", "XPU", "NPU"}) {
    if (lead.find(std::string(other) + " out of") != not_found) said.platform = other;
  }
  return said;
}

class log_reader {
 public:
  /// Reads those that begin in the stretch.
  void read(std::string_view text, extent stretch) {
    is_from_windows_ |= text.find("site-packages\\") != not_found;
    std::vector<std::pair<std::size_t, std::size_t>> starts;
    for (std::size_t kind = 0; kind < beginnings.size(); ++kind) {
      for (std::size_t at = stretch.begin; (at = text.find(beginnings.at(kind), at)) < stretch.end;
           ++at)
        starts.emplace_back(at, kind);
    }
    std::ranges::sort(starts);
    for (const auto& [at, kind] : starts) {
      if (++tried_ > trace_limits::messages) return;
      const std::size_t from = excess(at, bytes_before);
      const auto said =
          read_one(kind, plain(text.substr(from, at - from)),
                   plain(text.substr(at, kind == 2 ? message_bytes : message_bytes / 6)));
      if (said && std::ranges::count(found_, *said) == 0) found_.push_back(*said);
    }
  }

  [[nodiscard]] bool is_full() const { return tried_ > trace_limits::messages; }

  /// One without figures adds nothing to one that has them.
  std::vector<reported_figures> finish() {
    if (std::ranges::any_of(found_,
                            [](const auto& each) { return each.requested_bytes.has_value(); }))
      std::erase(found_, reported_figures{});
    for (reported_figures& each : found_) each.is_from_windows = is_from_windows_;
    return std::move(found_);
  }

 private:
  std::vector<reported_figures> found_;
  std::size_t tried_ = 0;
  bool is_from_windows_ = false;
};

}  // namespace

bool has_a_message(std::string_view text) {
  log_reader log;
  log.read(text, {0, text.size()});
  return !log.finish().empty();
}

std::optional<trace> read_messages(unpacked_file& input, const read_options& options) {
  log_reader log;
  for (std::size_t begin = 0;; begin = bytes_before) {
    input.read_up_to(mib);
    const std::string_view text = input.contents();
    const std::size_t end = input.at_end() ? text.size() : text.size() - message_bytes;
    log.read(text, {begin, end});
    if (input.at_end() || log.is_full()) break;
    input.drop_front(end - bytes_before);
  }
  std::vector<reported_figures> found = log.finish();
  if (options.device)
    std::erase_if(found, [&](const auto& each) { return each.device != *options.device; });
  if (found.empty()) return std::nullopt;
  trace made;
  made.format = trace_format::log;
  made.device = found.front().device;
  made.ooms =
      static_cast<std::size_t>(std::ranges::count(found, true, &reported_figures::is_a_failure));
  if (options.details != nullptr) options.details->messages = std::move(found);
  return made;
}

}  // namespace weir::detail
