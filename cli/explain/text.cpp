#include <algorithm>

#include <fmt/core.h>

#include "../text.hpp"
#include "../trace_files.hpp"
#include "core/sizes.hpp"
#include "report.hpp"

namespace weir::cli {
namespace {

using detail::format_bytes;

class screen {
 public:
  explicit screen(const explain_report& report)
      : report_(report), past_(report.past), found_(report.found) {}

  std::string compose() {
    line(printable(report_.file));
    line(fmt::format("  {}", describe(report_.recorded)));
    if (past_.by_weir) line("  recorded by weir on " + printable(past_.hardware));
    add_peak();
    add_unused();
    add_failures();
    add_growth();
    add_budget();
    if (!found_.limits.empty()) line("\nWhat the trace cannot tell");
    for (const std::string& each : found_.limits) line(fmt::format("  {}", each));
    return text_;
  }

 private:
  void line(const std::string& text) { text_ += text + "\n"; }
  void row(std::uint64_t bytes, const std::string& text) {
    line(fmt::format("  {:>10}  {}", format_bytes(bytes), text));
  }

  /// A long one loses its start, where the folders are.
  [[nodiscard]] std::string site(detail::site_id id) const {
    constexpr std::size_t width = 72;
    std::string name = printable(past_.stacks.sites()[id]);
    if (name.size() <= width) return name;
    std::size_t start = name.size() - width + 3;
    while (start < name.size() && (name[start] & 0xC0) == 0x80) ++start;
    return fmt::format("...{}", name.substr(start));
  }

  [[nodiscard]] std::string at(detail::moment when) const {
    const auto seconds = report_.seconds_at(when);
    return fmt::format("event {} of {}{}", grouped(when), grouped(past_.events),
                       seconds ? fmt::format(" ({:.3f} s)", *seconds) : "");
  }

  void add_sites(const std::vector<detail::site_share>& shares, std::size_t most) {
    std::uint64_t rest = 0;
    for (std::size_t i = 0; i < shares.size(); ++i) {
      if (i >= most) rest += shares[i].bytes;
      if (i < most)
        row(shares[i].bytes, site(shares[i].site) + ", " + counted(shares[i].blocks, "block"));
    }
    if (shares.size() > most) row(rest, counted(shares.size() - most, "other site"));
  }

  void add_peak() {
    const detail::memory_state& peak = found_.peak;
    line(fmt::format("\nPeak: {} live, at {}", format_bytes(peak.traced_bytes), at(peak.when)));
    add_sites(found_.peak_by_site, 5);
    if (peak.older_bytes == 0) return;
    line(fmt::format("Beside it: {} that is older than the trace", format_bytes(peak.older_bytes)));
    if (past_.stacks.sites().size() > 1) add_sites(found_.older_by_site, 2);
  }

  void add_unused() {
    const detail::memory_state& peak = found_.peak;
    if (!peak.held_bytes) return;
    const detail::unused_memory unused = peak.unused.value_or(detail::unused_memory{});
    const std::uint64_t in_use = peak.traced_bytes + peak.older_bytes - unused.pending_bytes;
    line(fmt::format("\nHeld then: {}, of which {} was not in use", format_bytes(*peak.held_bytes),
                     format_bytes(detail::excess(*peak.held_bytes, in_use))));
    for (const auto& [bytes, why] :
         {std::pair(unused.rounding_bytes, "rounding"),
          {unused.split_bytes, "split blocks: free, but beside live ones"},
          {unused.cached_bytes, "cached: wholly free segments"},
          {unused.other_stream_bytes, "free, but belonging to other streams"},
          {unused.pending_bytes, "frees still pending"}}) {
      if (bytes != 0) row(bytes, why);
    }
  }

  void add_failure(const detail::explained_failure& failure) {
    const detail::failed_request& request = failure.request;
    line(fmt::format("\nOut of memory at {}: {}", at(request.when), name_of(failure.cause)));
    line(fmt::format("  asked for {}{}", format_bytes(request.bytes),
                     request.stack != 0 ? " at " + site(past_.stacks.site_of(request.stack)) : ""));
    std::string figures =
        "  " + format_bytes(failure.state.traced_bytes + failure.state.older_bytes) + " live";
    const auto add = [&](std::optional<std::uint64_t> bytes, const char* before,
                         const char* after) {
      if (bytes) figures += before + format_bytes(*bytes) + after;
    };
    add(request.free_bytes, ", ", " free");
    add(request.largest_free_bytes, " with a largest gap of ", "");
    if (request.pending_bytes > 0U) add(request.pending_bytes, ", ", " pending");
    if (const auto& unused = failure.state.unused; unused && unused->other_stream_bytes != 0) {
      add(unused->other_stream_bytes, ", ", " on other streams");
    }
    add(request.available_bytes, ", ", " more to be had");
    line(figures);
    line(fmt::format("  {}", failure.advice));
  }

  void add_failures() {
    const auto& all = found_.failures;
    if (all.empty()) return;
    add_failure(all.front());
    if (all.size() > 2)
      line("\n" + counted(all.size() - 2, "more failure") + " left out; --json has all");
    if (all.size() > 1) add_failure(all.back());
  }

  void add_growth() {
    const auto& [iterations, sites] = found_.growing;
    if (iterations == 0) return line("\nGrowth: unknown, since nothing repeats three times");
    line(fmt::format("\nGrowth in each of {}{}", counted(iterations, "iteration"),
                     sites.empty() ? ": none" : ""));
    constexpr std::size_t most = 3;
    for (std::size_t i = 0; i < std::min(sites.size(), most); ++i) {
      row(sites[i].bytes_each_iteration,
          site(sites[i].site) + ", now " + format_bytes(sites[i].last_bytes));
    }
    if (sites.size() > most) line("  and " + counted(sites.size() - most, "other site"));
  }

  void add_budget() {
    line(found_.older_bytes_at_start != 0 ? "\nWith the older blocks, and without failed requests"
                                          : "\nThe whole trace, without failed requests");
    row(found_.peak_with_older_bytes, "live at most");
    if (found_.peak_held_bytes) row(*found_.peak_held_bytes, "held by the program's allocator");
    if (!found_.budget) return line("  too large to replay");
    row(found_.budget->bytes, "the smallest budget in which weir's pool runs it, to within " +
                                  format_bytes(found_.budget->precision_bytes));
  }

  const explain_report& report_;
  const detail::history& past_;
  const detail::explanation& found_;
  std::string text_;
};

}  // namespace

std::string explanation_as_text(const explain_report& report) {
  return screen(report).compose();
}

}  // namespace weir::cli
