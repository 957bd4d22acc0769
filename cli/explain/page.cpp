// The data of the page, which page.js draws.

#include <algorithm>

#include <fmt/format.h>

#include "../text.hpp"
#include "core/sizes.hpp"
#include "report.hpp"

extern const void* const weir_page_start;
extern const void* const weir_page_script;

namespace weir::cli {
namespace {

using detail::block_life;
using detail::history;

// Together they keep a page under 20 MB.
constexpr std::size_t most_page_blocks = 600'000;
constexpr std::size_t most_block_text = 13'000'000;
constexpr std::size_t most_name_text = 3'000'000;
constexpr std::size_t most_curve_points = 50'000;
constexpr std::size_t most_page_holdings = 30'000;
constexpr std::size_t most_page_failures = 1000;
constexpr std::size_t most_shown_frames = 24;

/// As JSON that cannot end a script element.
std::string quoted_for_page(std::string_view text) {
  std::string made;
  for (const char c :
       nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)) {
    c == '<' ? made += "\\u003c" : made += c;
  }
  return made;
}

class json_list {
 public:
  void add(std::string_view json) { text_.append(text_.empty() ? "" : ",").append(json), ++count_; }
  void add_number(std::uint64_t number) {
    const fmt::format_int digits(number);
    add({digits.data(), digits.size()});
  }
  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
  std::size_t count_ = 0;
};

/// Addresses without the stretches that nothing ever used.
class packed_addresses {
 public:
  packed_addresses(const history& past, const std::vector<const block_life*>& blocks) {
    std::vector<detail::extent> used;
    used.reserve(blocks.size() + past.holdings.size());
    for (const block_life* each : blocks)
      past.for_each_piece(*each, [&](detail::extent part) { used.push_back(part); });
    for (const auto& each : past.holdings)
      used.push_back({each.address, each.address + each.bytes});
    std::sort(used.begin(), used.end(), [](auto a, auto b) { return a.begin < b.begin; });
    std::uint64_t end = 0;
    for (const detail::extent each : used) {
      if (starts_.empty() || each.begin > end) starts_.emplace_back(end = each.begin, size_);
      size_ += detail::excess(each.end, end);
      end = std::max<std::uint64_t>(end, each.end);
    }
  }

  [[nodiscard]] std::uint64_t size() const { return size_; }
  std::uint64_t operator()(std::uint64_t address) const {
    const auto [start, packed] = *std::prev(
        std::upper_bound(starts_.begin(), starts_.end(), std::pair(address, UINT64_MAX)));
    return packed + (address - start);
  }

 private:
  std::vector<std::pair<std::uint64_t, std::uint64_t>> starts_;
  std::uint64_t size_ = 0;
};

/// Numbers the stacks, sites and frames that the page shows, while there is room for their text.
class page_names {
 public:
  explicit page_names(const detail::stack_table& table)
      : table_(table),
        stack_ids_(table.stacks().size(), unset),
        site_ids_(table.sites().size(), unset),
        frame_ids_(table.frames().size(), unset) {
    names_.add(R"json("(left out for room)")json");
    stacks_.add("[0]");
  }

  std::uint32_t stack(detail::stack_id id) {
    if (stack_ids_[id] != unset) return stack_ids_[id];
    const std::size_t used = names_.text().size() + stacks_.text().size();
    if (used > most_name_text) return 0;
    const detail::call_stack& whole = table_.stacks()[id];
    json_list entry;  // the site, and then the frames
    entry.add_number(site(whole.site));
    for (const std::uint32_t frame : whole.frames) {
      const std::string& text = table_.frames()[frame];
      const bool is_label = whole.frames.size() == 1 && text == table_.sites()[whole.site];
      if (is_label || entry.count() > most_shown_frames || used > most_name_text / 2) break;
      if (!table_.is_native(frame)) entry.add_number(name(frame_ids_[frame], text));
    }
    stacks_.add("[" + entry.text() + "]");
    return stack_ids_[id] = static_cast<std::uint32_t>(stacks_.count() - 1);
  }

  [[nodiscard]] std::string json() const {
    return fmt::format(R"("names":[{}],"stacks":[{}])", names_.text(), stacks_.text());
  }

 private:
  static constexpr std::uint32_t unset = UINT32_MAX;

  std::uint32_t site(detail::site_id id) { return name(site_ids_[id], table_.sites()[id]); }
  std::uint32_t name(std::uint32_t& known, const std::string& text) {
    if (known != unset) return known;
    names_.add(quoted_for_page(text));
    return known = static_cast<std::uint32_t>(names_.count() - 1);
  }

  const detail::stack_table& table_;
  std::vector<std::uint32_t> stack_ids_;
  std::vector<std::uint32_t> site_ids_;
  std::vector<std::uint32_t> frame_ids_;
  json_list names_;
  json_list stacks_;
};

/// The `most` that cover the most bytes for the longest, in the order of their birth.
std::vector<const block_life*> most_visible(const history& past, std::size_t most) {
  std::vector<const block_life*> chosen;
  for (const block_life& each : past.blocks) {
    if (each.address != 0) chosen.push_back(&each);
  }
  if (chosen.size() > most) {
    const auto area = [&](const block_life* each) {
      return static_cast<double>(each->bytes) *
             (std::min(each->died, past.events + 1) - each->born);
    };
    std::nth_element(chosen.begin(), chosen.begin() + static_cast<std::ptrdiff_t>(most),
                     chosen.end(), [&](auto* a, auto* b) { return area(a) > area(b); });
    chosen.resize(most);
  }
  const auto earlier = [](auto* a, auto* b) { return a->born < b->born; };
  if (!std::is_sorted(chosen.begin(), chosen.end(), earlier))
    std::sort(chosen.begin(), chosen.end(), earlier);
  return chosen;
}

/// Five numbers for each block, and four for each change of what is held. Each piece of a stitched
/// block is drawn as a block, and `wholes` has the size of the whole and where in it the piece
/// starts. `kinds` has a digit for the category of each.
std::string space_as_json(const explain_report& report, page_names& names) {
  const history& past = report.past;
  for (std::size_t most = most_page_blocks;; most = most * 3 / 4) {
    const std::vector<const block_life*> chosen = most_visible(past, most);
    const packed_addresses packed(past, chosen);
    json_list blocks;
    json_list wholes;
    std::string kinds;
    detail::moment last = 0;
    for (const block_life* each : chosen) {
      std::uint64_t earlier = 0;
      past.for_each_piece(*each, [&](detail::extent part) {
        if (part.size() != each->bytes)
          wholes.add(fmt::format(R"("{}":[{},{}])", blocks.count() / 5, each->bytes, earlier));
        earlier += part.size();
        blocks.add_number(each->born - std::exchange(last, each->born));
        blocks.add_number(std::min(each->died, past.events + 1) - each->born);
        blocks.add_number(packed(part.begin));
        blocks.add_number(part.size());
        blocks.add_number(names.stack(each->stack));
        kinds += static_cast<char>(
            '0' +
            static_cast<int>(
                report.found.categories[static_cast<std::size_t>(each - past.blocks.data())]));
      });
    }
    if (blocks.text().size() + wholes.text().size() > most_block_text) {
      most = std::min(most, chosen.size());
      continue;
    }
    json_list holdings;
    for (const detail::holding_change& each : past.holdings) {
      if (past.holdings.size() > most_page_holdings) break;
      holdings.add(
          fmt::format("{},{},{},{:d}", each.from, packed(each.address), each.bytes, each.taken));
    }
    const auto placed = std::count_if(past.blocks.begin(), past.blocks.end(),
                                      [](const block_life& each) { return each.address != 0; });
    return fmt::format(
        R"("space":{},"allBlocks":{},"blocks":[{}],"wholes":{{{}}},"holdings":[{}],"kinds":"{}")",
        packed.size(), placed, blocks.text(), wholes.text(), holdings.text(),
        report.has_categories() ? kinds : "");
  }
}

/// The most within each `step` events.
std::string curve_as_json(const std::vector<std::uint64_t>& values, std::size_t step) {
  json_list points;
  for (std::size_t at = 0; at < values.size(); at += step) {
    points.add_number(
        *std::max_element(&values[at], &values[at] + std::min(step, values.size() - at)));
  }
  return points.text();
}

}  // namespace

std::string explanation_as_page(const explain_report& report) {
  const auto& [file, recorded, past, found] = report;
  const std::size_t step = detail::parts_of(found.live.size(), most_curve_points);
  json_list seconds;
  for (std::size_t at = 0; at < past.seconds.size(); at += step) {
    seconds.add(fmt::format("{:.6g}", past.seconds[detail::excess(at, 1)]));
  }
  json_list failures;
  for (const detail::failed_request& each : past.failures) {
    if (past.failures.size() - static_cast<std::size_t>(&each - past.failures.data()) <=
        most_page_failures) {
      failures.add_number(each.when);
    }
  }
  page_names names(past.stacks);
  const std::string space = space_as_json(report, names);
  return fmt::format(
      R"({}<script type="application/json" id="data">{{"file":{},"report":{},"events":{},"peak":{},)"
      R"("placedByWeir":{},"step":{},"live":[{}],"held":[{}],"seconds":[{}],"failures":[{}],{},{}}})"
      "</script>\n<script>\n{}</script>\n",
      static_cast<const char*>(weir_page_start), quoted_for_page(file),
      quoted_for_page(explanation_as_text(report)), past.events, found.peak.when,
      recorded.format == detail::trace_format::static_csv, step, curve_as_json(found.live, step),
      curve_as_json(found.held, step), seconds.text(), failures.text(), space, names.json(),
      static_cast<const char*>(weir_page_script));
}

}  // namespace weir::cli
