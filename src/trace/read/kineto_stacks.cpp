// A profile has no stacks, but each thread's spans nest.

#include <algorithm>
#include <unordered_map>

#include "trace/read/kineto_events.hpp"

namespace weir::detail {
namespace {

/// Python's own limit of recursion is 1,000.
constexpr std::size_t most_frames = 256;

class open_spans {
 public:
  void open(const kineto_span& span) {
    close_before(span.start);
    open_.emplace_back(&span, 0);
  }

  stack_id stack_at(kineto_time now, stack_table& table) {
    close_before(now);
    if (open_.empty()) return 0;
    if (open_.back().second == 0) {
      std::vector<std::uint32_t> frames;
      for (auto each = open_.rbegin(); each != open_.rend() && frames.size() < most_frames; ++each)
        frames.push_back(each->first->frame);
      open_.back().second = table.add_stack(frames);
    }
    return open_.back().second;
  }

 private:
  void close_before(kineto_time now) {
    const auto has_ended = [&](const kineto_span& span) {
      return static_cast<double>(now.first) - static_cast<double>(span.start.first) + now.second -
                 span.start.second >=
             span.microseconds;
    };
    while (!open_.empty() && has_ended(*open_.back().first)) open_.pop_back();
  }

  std::vector<std::pair<const kineto_span*, stack_id>> open_;
};

}  // namespace

std::vector<stack_id> stacks_around(const std::vector<const kineto_event*>& events,
                                    std::deque<kineto_span>& spans, stack_table& table) {
  std::stable_sort(spans.begin(), spans.end(), [](const kineto_span& a, const kineto_span& b) {
    return std::pair(a.start, -a.microseconds) < std::pair(b.start, -b.microseconds);
  });
  std::unordered_map<std::uint64_t, open_spans> threads;
  std::vector<stack_id> stacks;
  stacks.reserve(events.size());
  auto next = spans.begin();
  for (const kineto_event* event : events) {
    for (; next != spans.end() && next->start <= event->time; ++next)
      threads[next->thread].open(*next);
    stacks.push_back(event->bytes > 0 ? threads[event->thread].stack_at(event->time, table) : 0);
  }
  return stacks;
}

}  // namespace weir::detail
