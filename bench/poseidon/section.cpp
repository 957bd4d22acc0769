// Poseidon and whole sectors of 11 layers, beside the baseline.

#include <fstream>

#include <fmt/core.h>

#include "../timing.hpp"
#include "../workloads.hpp"
#include "baseline.hpp"
#include "core/sizes.hpp"
#include "made_up_sector.hpp"
#include "os/helper_threads.hpp"
#include "poseidon/cpu/kernels.hpp"
#include "poseidon/step_words.hpp"

namespace weir::bench {
namespace {

using detail::mib;

double resident_mib() {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return static_cast<double>(pages) * 4096 / mib;
}

void measure_cores() {
  print_heading("Poseidon on cpu, columns of 11");
  constexpr std::size_t count = 4096;
  std::vector<node> labels = random_labels(count * layers);
  std::vector<node> theirs(count);
  std::vector<node> ours(count + 1);
  const std::vector<uint256> table = baseline_table(layers);
  const bool has_ifma = detail::ifma_kernel() != nullptr;
  const detail::host_kernel kernel = has_ifma ? detail::ifma_kernel() : detail::hash_in_vectors;
  const detail::limb_form form = has_ifma ? detail::limb_form::bits_52 : detail::limb_form::bits_29;
  const detail::host_hashes one_core{detail::step_words(layers, form).data(),
                                     reinterpret_cast<const unsigned*>(labels.data()),
                                     reinterpret_cast<unsigned*>(ours.data()),
                                     layers,
                                     layers,
                                     1};
  const device host = open("cpu");
  const stream work = host.make_stream();
  const poseidon::hasher kernels(host);
  const auto baseline = [&] {
    for (std::size_t i = 0; i < count; ++i) {
      theirs[i] = baseline_hash(table, std::span(labels).subspan(i * layers, layers));
    }
  };
  const auto all_cores = [&] {
    kernels.hash(layers, cpu::adopt_memory(labels.data(), labels.size() * sizeof(node)),
                 cpu::adopt_memory(ours.data(), count * sizeof(node)), count,
                 cpu::adopt_memory(&ours.back(), 4), work);
    work.synchronize();
  };
  uint256 running = table[0];
  const auto products = [&] {
    for (int i = 0; i < 1'000'000; ++i) running = baseline_product(running, table[1]);
  };
  const std::size_t cores = detail::usable_threads();
  const trial in_processes = [&] {
    return worst_of_processes(cores, [&]() -> trial {
      return [&] { return seconds_of([&] { kernel(one_core, 0, count / cores); }); };
    });
  };
  const auto seconds = alternate(
      {[&] { return seconds_of(baseline); },
       [&] { return seconds_of([&] { kernel(one_core, 0, count); }); },
       [&] { return seconds_of(all_cores); }, [&] { return seconds_of(products); }, in_processes},
      9);
  if (!std::equal(theirs.begin(), theirs.end(), ours.begin())) throw error("the digests differ");
  print_headline("Poseidon column on one core: times faster", seconds[0] / seconds[1], at_least(2),
                 {"µs", seconds[1] / count * 1e6, "baseline", seconds[0] / count * 1e6});
  print_headline("Poseidon column on all cores: times faster", seconds[4] / seconds[2],
                 at_least(0.9),
                 {"µs", seconds[2] / count * 1e6, "a process each", seconds[4] / count * 1e6},
                 fmt::format("{:.2f} x one core", seconds[1] / seconds[2]));
  print_figure("ns for one of the baseline's products, in a chain", seconds[3] * 1e3);
}

void race_the_baseline(const device& on) {
  const made_up_sector sector(8 * mib);
  const baseline_builder baseline(on, sector.job.layout);
  const poseidon::hasher kernels(on);
  std::array<node, 2> roots{};
  const auto seconds = alternate(
      {[&] { return seconds_of([&] { roots[0] = build_sector(sector.job, {kernels}).comm_r; }); },
       [&] { return seconds_of([&] { roots[1] = baseline.build(sector.folder); }); }},
      1);
  if (roots[0] != roots[1]) throw error("the roots differ");
  print_headline("sector of 8 MiB on " + on.info().name + ": times faster", seconds[1] / seconds[0],
                 at_least(1.5), {"s", seconds[0], "baseline", seconds[1]});
}

}  // namespace

void measure_poseidon(const real_traces& /*traces*/) {
  measure_cores();
  measure_on("opencl", "A sector", race_the_baseline);
}

void measure_sector_memory(const real_traces& /*traces*/) {
  print_heading("Memory for a sector, in a budget of 32 MiB");
  const poseidon::hasher kernels(open());
  for (const std::size_t bytes : {8 * mib, 512 * mib}) {
    made_up_sector sector(bytes);
    double resident = 0;
    sector.job.budget_bytes = 32 * mib;
    sector.job.progress = [&](detail::sector_pass, std::size_t) {
      resident = std::max(resident, resident_mib());
    };
    detail::sector_result made;
    const double seconds = seconds_of([&] { made = build_sector(sector.job, {kernels}); });
    print_against(fmt::format("MiB held for {} MiB", bytes / mib),
                  static_cast<double>(made.peak_held_bytes) / mib, at_most(32),
                  fmt::format("{} driver allocations, {:.0f} MiB resident, {:.1f} s",
                              made.driver_allocations, resident, seconds));
  }
}

}  // namespace weir::bench
