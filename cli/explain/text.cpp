#include <algorithm>

#include <fmt/format.h>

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
    past_.messages.empty() ? add_history() : add_messages();
    if (!found_.limits.empty()) line("\nWhat the trace cannot tell");
    for (const std::string& each : found_.limits) line(fmt::format("  {}", each));
    return text_;
  }

 private:
  void add_history() {
    add_peak();
    add_unused();
    add_failures();
    add_growth();
    add_what_if();
    add_model();
    add_card();
  }

  void add_messages() {
    constexpr std::size_t most = 3;
    auto failure = found_.failures.begin();
    for (const detail::reported_figures& said :
         std::span(past_.messages).first(std::min(most, past_.messages.size())))
      said.is_a_failure ? add_message(said, *failure++) : add_summary(said);
    if (past_.messages.size() > most)
      line("\n" + counted(past_.messages.size() - most, "more message") +
           " left out; --json has all");
  }

  void add_message(const detail::reported_figures& said, const detail::explained_failure& failure) {
    line(fmt::format("\nOut of memory on GPU {}{}: {}", said.device,
                     said.capacity_bytes ? ", which has " + format_bytes(*said.capacity_bytes) : "",
                     name_of(failure.cause)));
    const std::uint64_t outside = said.outside_bytes();
    const std::uint64_t others = std::min(said.others_bytes.value_or(0), outside);
    for (const auto& [bytes, what] :
         std::initializer_list<std::pair<std::optional<std::uint64_t>, const char*>>{
             {said.requested_bytes, "asked for"},
             {said.live_bytes, "live"},
             {failure.request.free_bytes, "cached, and not in use"},
             {said.live_bytes ? std::nullopt : said.held_bytes, "held by the pool"},
             {said.allowed_bytes, "allowed"},
             {others, "held by other processes"},
             {outside - others, said.others_bytes
                                    ? "held by the context and libraries"
                                    : "held by the context, libraries or other processes"},
             {said.free_bytes, "free on the device"}}) {
      if (bytes > 0U) row(*bytes, what);
    }
    add_advice(failure);
  }

  void add_summary(const detail::reported_figures& said) {
    line(fmt::format("\nThe summary of GPU {}, after {}", said.device,
                     counted(said.earlier_failures, "failure")));
    const std::uint64_t live = said.peak_live_bytes.value_or(0);
    const std::uint64_t held = said.peak_held_bytes.value_or(0);
    row(said.live_bytes.value_or(0), "live, and at most " + format_bytes(live));
    row(said.held_bytes.value_or(0), "held, and at most " + format_bytes(held));
    row(said.split_bytes.value_or(0), "split blocks: free, but beside live ones");
    line(held > live + live / 10
             ? fmt::format("  What to do: PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True would "
                           "save up to {}",
                           format_bytes(held - live))
             : "  What to do: the allocator wastes little, so only holding less at once would save "
               "memory");
  }

  void add_advice(const detail::explained_failure& failure) {
    std::string advice = printable(failure.advice);
    for (std::size_t at = 0; (at = advice.find("; ", at)) != std::string::npos;)
      advice.replace(++at, 1, "\n    ");
    line("  What to do: " + advice);
    if (failure.remedies.size() >
        (failure.remedies.empty() || failure.remedies.front().need_is_known ? 0 : 1))
      add_remedies(failure.remedies);
  }

  void add_remedies(const std::vector<detail::remedy>& remedies) {
    line(fmt::format("  {:>10}  {:<8}  {}", "saves", "enough", "remedy"));
    for (const detail::remedy& each : remedies)
      row(each.saves_bytes, fmt::format("{:<8}  {}",
                                        !each.is_enough      ? "no"
                                        : each.need_is_known ? "yes"
                                                             : "so far",
                                        printable(each.text)));
  }

  void add_card() {
    if (!found_.on_the_card) return;
    const auto& [bytes, fits, full_in_step, remedies] = *found_.on_the_card;
    line(fmt::format(
        "\nIn {}: it {}{}", format_bytes(bytes), fits ? "fits" : "does not fit",
        fits && full_in_step
            ? fmt::format(" so far, but grows, and is full in step {}", grouped(*full_in_step))
        : fits && found_.ends_in_failure ? " so far, up to and with the request that failed"
                                         : ""));
    if (!remedies.empty()) add_remedies(remedies);
  }

  void line(const std::string& text) { text_ += text + "\n"; }
  void row(std::uint64_t bytes, const std::string& text) {
    line(fmt::format("  {:>10}  {}", format_bytes(bytes), text));
  }

  [[nodiscard]] std::string site(detail::site_id id) const {
    return shortened(past_.stacks.sites()[id]);
  }

  [[nodiscard]] std::string at(detail::moment when) const {
    if (when == 0) return past_.events == 0 ? "the dump" : "the start";
    const auto seconds = report_.seconds_at(when);
    return fmt::format("event {} of {}{}", grouped(when), grouped(past_.events),
                       seconds ? fmt::format(" ({:.3f} s)", *seconds) : "");
  }

  void add_categories(const detail::memory_state& state) {
    if (state.categories.back() == state.live_bytes()) return;
    std::vector<std::string> parts;
    for (std::size_t i = 0; i < state.categories.size(); ++i) {
      if (const std::uint64_t bytes = state.categories.at(i); bytes != 0)
        parts.push_back(fmt::format("{} {}", detail::category_names.at(i), format_bytes(bytes)));
    }
    line(fmt::format("  {}", fmt::join(parts, ", ")));
  }

  void add_peak() {
    constexpr std::size_t most = 6;
    line(fmt::format("\nPeak: {} live, at {}", format_bytes(found_.peak.live_bytes()),
                     at(found_.peak.when)));
    add_categories(found_.peak);
    std::vector<std::pair<detail::site_share, bool>> all;  // and whether it is older
    for (const detail::site_share& each : found_.peak_by_site) all.emplace_back(each, false);
    for (const detail::site_share& each : found_.older_by_site) all.emplace_back(each, true);
    std::ranges::stable_sort(all, std::greater(),
                             [](const auto& each) { return each.first.bytes; });
    std::uint64_t rest = found_.peak.live_bytes();
    for (const auto& [share, older] : std::span(all).first(std::min(all.size(), most))) {
      rest -= share.bytes;
      const std::string blocks = counted(share.blocks, older ? "older block" : "block");
      row(share.bytes,
          older && share.site == 0 ? "(older than the trace)" : site(share.site) + ", " + blocks);
    }
    if (all.size() > most) row(rest, counted(all.size() - most, "other site"));
  }

  void add_unused() {
    const detail::memory_state& peak = found_.peak;
    if (!peak.held_bytes) return;
    const detail::unused_memory unused = peak.unused.value_or(detail::unused_memory{});
    const std::uint64_t in_use = peak.live_bytes() - unused.pending_bytes;
    line(fmt::format("\nHeld then: {}, of which {} was not in use", format_bytes(*peak.held_bytes),
                     format_bytes(detail::excess(*peak.held_bytes, in_use))));
    for (const auto& [bytes, why] :
         {std::pair(unused.rounding_bytes, "rounding"),
          {unused.split_bytes, "split blocks: free, but beside live ones"},
          {unused.cached_bytes, "cached: wholly free segments"},
          {unused.other_stream_bytes - unused.private_pool_bytes,
           "free, but belonging to other streams"},
          {unused.private_pool_bytes, "free, but in the private pools of graphs"},
          {unused.pending_bytes, "frees still pending"}}) {
      if (bytes != 0) row(bytes, why);
    }
  }

  void add_failure(const detail::explained_failure& failure) {
    const detail::failed_request& request = failure.request;
    line(fmt::format("\nOut of memory at {}: {}", at(request.when),
                     failure.cause == detail::oom_cause::private_pool ? "a private pool"
                                                                      : name_of(failure.cause)));
    line(fmt::format("  asked for {}{}", format_bytes(request.bytes),
                     request.stack != 0 ? " at " + site(past_.stacks.site_of(request.stack)) : ""));
    std::string figures = "  " + format_bytes(failure.state.live_bytes()) + " live";
    const auto add = [&](std::optional<std::uint64_t> bytes, const char* before,
                         const char* after) {
      if (bytes) figures += before + format_bytes(*bytes) + after;
    };
    add(request.free_bytes, ", ", " free");
    add(request.largest_free_bytes, " with a largest gap of ", "");
    if (request.pending_bytes > 0U) add(request.pending_bytes, ", ", " pending");
    const auto unused = failure.state.unused.value_or(detail::unused_memory{});
    if (unused.other_stream_bytes > unused.private_pool_bytes)
      add(unused.other_stream_bytes - unused.private_pool_bytes, ", ", " on other streams");
    if (unused.private_pool_bytes != 0) add(unused.private_pool_bytes, ", ", " in private pools");
    add(request.available_bytes, ", ", " more to be had");
    line(figures);
    add_categories(failure.state);
    add_advice(failure);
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
    const auto& [iterations, sites, source, starts] = found_.growing;
    if (iterations == 0) return line("\nGrowth: unknown, since no step repeats three times");
    if (iterations < 3)
      return line("\nGrowth: unknown, since it has only " + counted(iterations, "step"));
    const bool guessed = source == detail::steps_from::repetition;
    line(fmt::format("\nGrowth in each of {}{}",
                     counted(iterations, guessed ? "iteration" : "step"),
                     sites.empty() ? ": none" : ""));
    if (guessed && !sites.empty())
      line("  The trace marks no steps, so these may be a model's layers.");
    constexpr std::size_t most = 3;
    for (std::size_t i = 0; i < std::min(sites.size(), most); ++i) {
      row(sites[i].bytes_each_iteration,
          site(sites[i].site) + ", now " + format_bytes(sites[i].last_bytes));
    }
    if (sites.size() > most) line("  and " + counted(sites.size() - most, "other site"));
  }

  void add_what_if() {
    if (found_.what_if.empty()) return;
    const auto& failures = found_.failures;
    const auto fixes = failures.empty() ? std::nullopt : failures.back().fixed_by;
    line(found_.ends_in_failure ? "\nWhat if, up to and with the request that failed"
                                : "\nWhat if");
    line(fmt::format("  {:>10}  {:>13}  {}", "would hold", "smallest card",
                     fixes ? "serves it  allocator" : "allocator"));
    std::uint64_t precision = 0;
    for (std::size_t i = 0; i < found_.what_if.size(); ++i) {
      const auto& [settings, as_recorded, need] = found_.what_if[i];
      std::string name = settings ? settings->text() : "weir";
      if (name.empty()) name = "PyTorch's defaults";
      const char* served = !fixes                               ? ""
                           : std::ranges::count(*fixes, i) != 0 ? "yes        "
                                                                : "no         ";
      line(fmt::format("  {:>10}  {:>13}  {}{}{}",
                       need ? format_bytes(need->peak_held_bytes) : "too much",
                       need ? format_bytes(need->card_bytes) : "none", served, name,
                       as_recorded && past_.knows_holdings ? ", as recorded" : ""));
      if (need) precision = std::max(precision, need->precision_bytes);
    }
    line(fmt::format("  It would hold that with no limit. Each card is found to within {}.",
                     format_bytes(precision)));
  }

  void add_model() {
    if (!found_.peak_held_bytes) return;
    const std::string held = format_bytes(*found_.peak_held_bytes);
    const auto& model = found_.model;
    if (!model || past_.events == 0) return line("  The program's allocator held " + held + ".");
    line(fmt::format("  On this trace the model of PyTorch holds {}, and the program held {}.",
                     format_bytes(model->peak_held_bytes), held));
    if (!model->addresses_reproduced) return;
    const std::size_t failures = found_.failures.size();
    line(fmt::format("  It reproduces {} of {} addresses{}.", grouped(*model->addresses_reproduced),
                     grouped(report_.recorded.allocations),
                     failures == 0 ? ""
                                   : fmt::format(" and {} of {}", model->failures_reproduced,
                                                 counted(failures, "failure"))));
  }

  const explain_report& report_;
  const detail::history& past_;
  const detail::explanation& found_;
  std::string text_;
};

}  // namespace

std::string shortened(std::string_view site) {
  constexpr std::size_t width = 72;
  std::string name = printable(site);
  if (name.size() <= width) return name;
  std::size_t start = name.size() - width + 3;
  while (start < name.size() && (name[start] & 0xC0) == 0x80) ++start;
  return fmt::format("...{}", name.substr(start));
}

std::string explanation_as_text(const explain_report& report) {
  return screen(report).compose();
}

}  // namespace weir::cli
