// What bare pointers cost over a pool's own buffers. The stand-in will do for this, and it also
// counts the driver's calls.

#include <fmt/core.h>

#include <weir/cuda.hpp>

#include "../timing.hpp"
#include "backends/cuda/api.hpp"
#include "rivals.hpp"
#include "support/drivers.hpp"

namespace weir::bench {
namespace {

double seconds_for_a_pass(rival& timed, const trace& calls) {
  const double seconds = seconds_of([&] { timed.play(calls.operations); });
  timed.free_the_rest();
  return seconds;
}

std::size_t driver_calls() {
  return test::stand_in() != nullptr ? test::stand_in()->calls("") : 0;
}

void compare(const device& gpu, const real_traces& traces, std::string_view what,
             stream_options options, double most_calls) {
  const stream owner = gpu.make_stream();
  const stream adopted = cuda::adopt_stream(gpu, cuda::native(owner), options);
  std::vector<double> ratios;
  std::array<std::vector<double>, 2> ns;
  std::vector<double> calls_for_a_pair;
  for (const real_trace& each : traces) {
    const trace calls = dealt(each.calls, 1);
    if (calls.peak_live_bytes > gpu.usage().available_bytes / 3) continue;
    const auto pointers = make_weir_pointers(calls, gpu, {cuda::native(owner)}, options);
    const auto buffers = make_weir(calls, gpu, {adopted});
    const auto seconds = alternate({[&] { return seconds_for_a_pass(*pointers, calls); },
                                    [&] { return seconds_for_a_pass(*buffers, calls); }},
                                   options.eager_fences ? 3 : 15);
    ratios.push_back(seconds[0] / seconds[1]);
    for (const std::size_t side : {0, 1})
      ns.at(side).push_back(seconds[side] * 1e9 / static_cast<double>(calls.operations.size()));
    const std::size_t before = driver_calls();
    seconds_for_a_pass(*pointers, calls);
    calls_for_a_pair.push_back(static_cast<double>(driver_calls() - before) /
                               static_cast<double>(calls.allocations));
  }
  if (ratios.empty()) return print_skipped("no trace fits");
  print_headline(fmt::format("pointers over buffers, {}", what), median(ratios), at_most(1.6),
                 {"ns", median(ns[0]), "buffers", median(ns[1])},
                 fmt::format("worst {:.2f}", worst(ratios)));
  if (test::stand_in() == nullptr) return;
  print_against(fmt::format("driver calls for a warm pair of pointers, {}", what),
                median(calls_for_a_pair), at_most(most_calls),
                fmt::format("worst {:.3f}", worst(calls_for_a_pair)));
}

}  // namespace

void measure_pointers(const real_traces& traces) {
  print_heading("Bare pointers on CUDA");
  std::optional<device> gpu;
  try {
    gpu = open("cuda");
  } catch (const error& missing) {
    return print_skipped(missing.what());
  }
  const detail::in_context current(cuda::context(*gpu));
  print_remark("on " + gpu->info().description);
  compare(*gpu, traces, "announced", {.announced_captures = true}, 0);
  compare(*gpu, traces, "by default", {.eager_fences = true}, 4);
}

}  // namespace weir::bench
