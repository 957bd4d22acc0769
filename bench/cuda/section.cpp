// Allocating and freeing on a GPU beside CUDA's own allocators and RMM, and predicting stacks.

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include <fmt/core.h>

#include <weir/cuda.hpp>

#include "../timing.hpp"
#include "backends/cuda/device.hpp"
#include "core/sizes.hpp"
#include "rivals.hpp"

namespace weir::bench {
namespace {

struct figures {
  double ns = 0;
  double held_over_live = 0;
  double growth_ms = 0;  ///< The first pass, from empty.
};

struct named_figures {
  std::string_view name;
  std::vector<figures> by_trace{};
};

std::size_t steps_to_the_peak(const trace& calls) {
  std::size_t live = 0;
  std::size_t steps = 0;
  for (; live != calls.peak_live_bytes; ++steps) {
    const detail::operation& step = calls.operations.at(steps);
    live = step.frees ? live - step.bytes : live + step.bytes;
  }
  return steps;
}

/// One pass to grow, and then the median of as many as take 100 ms. What is held is what the driver
/// lacks at the live peak or in the end, whichever is more. Only one rival exists at a time, so
/// that large traces fit.
template <class Make>
figures measure(const device& gpu, const trace& calls, Make make) {
  const auto free_bytes = [&] {
    must(DRIVER(cuCtxSynchronize)());
    return detail::cuda_device_of(gpu).free_bytes();
  };
  const std::size_t before = free_bytes();
  const std::unique_ptr<rival> timed = make();
  const std::span all(calls.operations);
  const std::size_t peak = steps_to_the_peak(calls);
  double growing = seconds_of([&] { timed->play(all.first(peak)); });
  std::size_t least_free = detail::cuda_device_of(gpu).free_bytes();
  growing += seconds_of([&] { timed->play(all.subspan(peak)); });
  timed->free_the_rest();

  std::vector<double> passes;
  for (double spent = 0; spent < 0.1 && passes.size() < 101; spent += passes.back()) {
    passes.push_back(seconds_of([&] { timed->play(all); }));
    timed->free_the_rest();
  }
  least_free = std::min(least_free, free_bytes());
  return {median(passes) * 1e9 / static_cast<double>(all.size()),
          static_cast<double>(detail::excess(before, least_free)) /
              static_cast<double>(calls.peak_live_bytes),
          growing * 1e3};
}

template <class Figure>
std::vector<double> each_of(const named_figures& of, Figure figure) {
  std::vector<double> values;
  for (std::size_t i = 0; i < of.by_trace.size(); ++i) values.push_back(figure(of.by_trace[i], i));
  return values;
}

void print_alone(const named_figures& of) {
  const auto held = each_of(of, [](figures each, std::size_t) { return each.held_over_live; });
  const auto growth = each_of(of, [](figures each, std::size_t) { return each.growth_ms; });
  print_figure(fmt::format("{}, median ns", of.name),
               median(each_of(of, [](figures each, std::size_t) { return each.ns; })),
               fmt::format("holds {:.3f} x live, worst {:.3f}; grows in {:.1f} ms", median(held),
                           worst(held), median(growth)));
}

/// Beside whichever peer grows fastest on each trace.
void print_growth(const std::string& what, const named_figures& weir,
                  const std::vector<named_figures>& peers) {
  const auto least = each_of(weir, [&](figures, std::size_t i) {
    double ms = INFINITY;
    for (const named_figures& peer : peers) ms = std::min(ms, peer.by_trace[i].growth_ms);
    return ms;
  });
  const auto own = each_of(weir, [](figures each, std::size_t) { return each.growth_ms; });
  const auto ratios =
      each_of(weir, [&](figures each, std::size_t i) { return each.growth_ms / least[i]; });
  print_headline(what + ": growth from empty", median(ratios), at_most(1),
                 {"ms", median(own), "the fastest", median(least)},
                 fmt::format("worst {:.2f}", worst(ratios)));
}

/// Beside whichever peer is fastest on each trace.
void print_beside(const named_figures& weir, const std::vector<named_figures>& peers,
                  std::size_t streams, double aim) {
  const auto fastest = [&](std::size_t i) {
    return std::min_element(peers.begin(), peers.end(),
                            [&](auto& a, auto& b) { return a.by_trace[i].ns < b.by_trace[i].ns; })
        ->by_trace[i];
  };
  const auto speed =
      each_of(weir, [&](figures own, std::size_t i) { return fastest(i).ns / own.ns; });
  const auto held = each_of(weir, [&](figures own, std::size_t i) {
    return own.held_over_live / fastest(i).held_over_live;
  });
  const auto of_weir = [&](double figures::*part) {
    return median(each_of(weir, [&](figures own, std::size_t) { return own.*part; }));
  };
  const auto of_peers = [&](double figures::*part) {
    return median(each_of(weir, [&](figures, std::size_t i) { return fastest(i).*part; }));
  };
  const std::string what = fmt::format("{} on {} CUDA stream(s)", weir.name, streams);
  print_alone(weir);
  print_headline(what + ": times faster", median(speed), at_least(aim),
                 {"ns", of_weir(&figures::ns), "the fastest", of_peers(&figures::ns)},
                 fmt::format("least {:.2f}", *std::min_element(speed.begin(), speed.end())));
  print_headline(what + ": memory", median(held), at_most(1),
                 {"× live", of_weir(&figures::held_over_live), "the fastest",
                  of_peers(&figures::held_over_live)},
                 fmt::format("worst {:.3f}", worst(held)));
  print_growth(what, weir, peers);
}

void measure_on_streams(const device& gpu, const std::vector<trace>& traces, std::size_t count,
                        const named_figures& plain_malloc) {
  print_heading(fmt::format("Allocate and free on CUDA, {} stream(s)", count));
  const std::vector<stream> own = make_streams(gpu, count);
  const std::vector<stream> owners_of_raw = make_streams(gpu, count);
  std::vector<CUstream> raw;
  std::vector<stream> foreign;
  for (std::size_t i = 0; i < count; ++i) {
    (void)cuda::native(own[i]);  // as a program that launches does; weir then skips no fence
    raw.push_back(cuda::native(owners_of_raw[i]));
    foreign.push_back(cuda::adopt_stream(gpu, raw.back()));
  }

  const auto on_all = [&](std::string_view name, auto make) {
    named_figures result{name};
    for (const trace& each : traces) {
      const trace calls = dealt(each, count);
      result.by_trace.push_back(measure(gpu, calls, [&] { return make(calls); }));
    }
    return result;
  };
  std::vector peers{plain_malloc, on_all("cudaMallocAsync", [&](const trace& calls) {
                      return make_malloc_async(calls, raw);
                    })};
  try {
    peers.push_back(on_all("RMM's pool", [&](const trace& calls) { return make_rmm(calls, raw); }));
  } catch (const std::exception& failure) {
    print_skipped(fmt::format("RMM, so the verdicts below lack a peer: {}", failure.what()));
  }
  for (const named_figures& each : peers) print_alone(each);
  print_beside(
      on_all("weir, its own streams", [&](auto& calls) { return make_weir(calls, gpu, own); }),
      peers, count, 5);
  print_beside(
      on_all("weir, foreign streams", [&](auto& calls) { return make_weir(calls, gpu, foreign); }),
      peers, count, 1);
  const auto pointers = [&](std::string_view name, stream_options options, double aim) {
    const auto make = [&](auto& calls) { return make_weir_pointers(calls, gpu, raw, options); };
    print_beside(on_all(name, make), peers, count, aim);
  };
  pointers("weir's pointers, announced", {.announced_captures = true}, 5);
  pointers("weir's pointers, by default", {.eager_fences = true}, 1);
}

void measure_allocators(const device& gpu, const std::vector<trace>& traces) {
  // It knows no streams and is by far the slowest, so it runs once.
  named_figures plain_malloc{"cudaMalloc"};
  for (const trace& each : traces) {
    const trace calls = dealt(each, 1);
    plain_malloc.by_trace.push_back(
        measure(gpu, calls, [&] { return make_malloc(calls, {nullptr}); }));
  }
  for (const std::size_t count : {1, 4}) measure_on_streams(gpu, traces, count, plain_malloc);
}

void measure_stacks(const device& gpu) {
  print_heading("Kernel stacks on CUDA");
  const cuda::program kernels(gpu, bench_kernels);
  for (const char* name : {"shallow", "deep"}) {
    const stack_reservation made = cuda::reserve_stacks(gpu, {kernels.kernel(name)});
    const double apart =
        std::abs(static_cast<double>(made.added_bytes) - static_cast<double>(made.predicted_bytes));
    print_against(fmt::format("MiB between predicted and measured, frame of {}",
                              detail::format_bytes(made.frame_bytes)),
                  apart / detail::mib, at_most(2),
                  fmt::format("{} and {}", detail::format_bytes(made.predicted_bytes),
                              detail::format_bytes(made.added_bytes)));
  }
}

}  // namespace

void measure_cuda(const real_traces& traces) {
  print_heading("CUDA");
  std::optional<device> gpu;
  try {
    gpu = open("cuda");
  } catch (const error& missing) {
    return print_skipped(missing.what());
  }
  const detail::in_context current(cuda::context(*gpu));
  std::vector<trace> fitting;
  const std::size_t room = gpu->usage().available_bytes;
  for (const real_trace& each : traces) {
    if (each.calls.peak_live_bytes <= room / 3) fitting.push_back(each.calls);
  }
  print_remark(fmt::format("on {}, which holds {} of the {} traces three times over",
                           gpu->info().description, fitting.size(), traces.size()));
  if (fitting.size() < 3) {
    print_remark("so few that churn and growing buffers join them");
    fitting.push_back(churn(4'000, 4'000));
    fitting.push_back(growing_buffers(20, 50, std::min(room / 200, 64 * detail::mib)));
  }
  measure_allocators(*gpu, fitting);
  measure_stacks(*gpu);
}

}  // namespace weir::bench
