// Two threads on one pool, each with a stream of its own.

#include <barrier>
#include <thread>

#include <fmt/core.h>

#include "timing.hpp"
#include "trace/replay/player.hpp"
#include "vma.hpp"
#include "workloads.hpp"

namespace weir::bench {
namespace {

/// A chain of arithmetic that touches no memory.
struct own_work {
  std::uint64_t rounds = 0;

  void operator()() const {
    std::uint64_t state = 1;
    for (std::uint64_t i = 0; i < rounds; ++i) {
      state = state * 0x9e3779b97f4a7c15 + 1;
      asm volatile("" : "+r"(state));
    }
  }
  void allocated(const detail::operation& /*step*/, span /*block*/, const stream& /*on*/) const {
    (*this)();
  }
  void freeing(const detail::operation& /*step*/, span /*block*/, const stream& /*on*/) const {
    (*this)();
  }
};

own_work one_microsecond() {
  constexpr own_work probe{2'000'000};
  const double seconds = alternate({[&] { return seconds_of(probe); }}, 9).front();
  return {static_cast<std::uint64_t>(static_cast<double>(probe.rounds) / seconds / 1e6)};
}

/// Gives the operations for each second, over all the threads.
trial threads_trial(const trace& calls, std::size_t count, own_work work) {
  const device cpu = open("cpu");
  return [=, &calls, memory = std::make_shared<pool>(cpu), streams = make_streams(cpu, count)] {
    const std::size_t passes = 1 + 40'000 / calls.operations.size();
    std::barrier start(static_cast<std::ptrdiff_t>(count));
    std::vector<double> seconds(count);
    std::vector<std::jthread> threads;
    for (std::size_t i = 0; i < count; ++i) {
      threads.emplace_back([&, i] {
        detail::player player(calls, *memory, {streams[i]});
        start.arrive_and_wait();
        seconds[i] = seconds_of([&] {
          for (std::size_t pass = 0; pass < passes; ++pass) {
            player.play(work);
            player.free_the_rest();
          }
        });
      });
    }
    threads.clear();
    return static_cast<double>(count * passes * calls.operations.size()) / worst(seconds);
  };
}

double speed_up(const trace& calls, own_work work, int rounds) {
  const auto rates =
      alternate({threads_trial(calls, 1, work), threads_trial(calls, 2, work)}, rounds);
  return rates[1] / rates[0];
}

}  // namespace

void measure_threads(const real_traces& traces) {
  print_heading("Two threads over one, in operations for each second");
  const trace random = churn(1'000, 20'000);
  const own_work none;
  const auto contended = alternate(
      {threads_trial(random, 1, none), threads_trial(random, 2, none), locked_vma_trial(random, 2)},
      21);
  print_headline("two threads that do nothing else: times faster", contended[1] / contended[0],
                 at_least(1), {"calls/µs", contended[1] / 1e6, "1 thread", contended[0] / 1e6});
  print_headline("the same, beside VMA behind a mutex: times faster", contended[1] / contended[2],
                 at_least(1), {"calls/µs", contended[1] / 1e6, "VMA", contended[2] / 1e6});
  const own_work some = one_microsecond();
  const trial in_processes = [&] {
    return 2 / worst_of_processes(2, [&]() -> trial {
             return [rate = threads_trial(random, 1, some)] { return 1 / rate(); };
           });
  };
  const auto rates =
      alternate({threads_trial(random, 1, some), threads_trial(random, 2, some), in_processes}, 11);
  print_headline("two threads, with 1 µs of other work for each call: times faster",
                 rates[1] / rates[2], at_least(0.85),
                 {"calls/µs", rates[1] / 1e6, "2 processes", rates[2] / 1e6},
                 fmt::format("{:.2f} x one thread", rates[1] / rates[0]));

  std::vector<double> ratios;
  for (const real_trace& each : traces) {
    if (each.calls.peak_live_bytes > open("cpu").info().memory_bytes / 3) continue;  // two must fit
    ratios.push_back(speed_up(each.calls, none, 3));
  }
  if (ratios.empty()) return print_skipped("no traces");
  print_figure(fmt::format("no work between calls, median of {} traces", ratios.size()),
               median(ratios));
}

}  // namespace weir::bench
