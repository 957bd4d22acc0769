// Poseidon and whole sectors of 11 layers, beside the baseline.

#include <fcntl.h>

#include <bit>
#include <fstream>
#include <random>

#include <fmt/core.h>

#include "../timing.hpp"
#include "../workloads.hpp"
#include "baseline.hpp"
#include "core/sizes.hpp"
#include "poseidon/cpu/vectors.hpp"
#include "poseidon/schedule.hpp"
#include "sector/build.hpp"
#include "sector/file.hpp"

namespace weir::bench {
namespace {

using detail::mib;
constexpr std::size_t layers = 11;

std::vector<node> random_labels(std::size_t count) {
  static std::mt19937_64 random(1);
  std::vector<node> labels(count);
  for (node& each : labels) {
    each = std::bit_cast<node>(uint256{random(), random(), random(), random() >> 2});
  }
  return labels;
}

/// In a temporary folder. Past the first `filled_bytes`, its files are holes.
struct made_up_sector {
  made_up_sector(std::size_t bytes, std::size_t filled_bytes)
      : job{{bytes, layers}, folder, folder / "replica", folder / "data"} {
    create_directory(folder);
    const std::vector<node> labels = random_labels(8 * mib / sizeof(node) + layers);
    for (std::size_t i = 0; i <= layers; ++i) {
      const detail::file out(i < layers ? folder / detail::sector_layout::layer_name(i) : *job.data,
                             O_WRONLY | O_CREAT);
      for (std::size_t at = 0; at < filled_bytes; at += 8 * mib) {
        out.write(std::span(labels).subspan(i, labels.size() - layers), at / sizeof(node));
      }
      resize_file(out.where(), bytes);
    }
  }
  made_up_sector(const made_up_sector&) = delete;
  made_up_sector& operator=(const made_up_sector&) = delete;

  ~made_up_sector() {
    std::error_code ignored;
    remove_all(folder, ignored);
  }

  std::filesystem::path folder =
      std::filesystem::temp_directory_path() / fmt::format("weir-bench-{}", std::random_device()());
  detail::sector_job job;
};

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
  const detail::host_hashes one_core{detail::step_words(layers).data(),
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
  const auto seconds =
      alternate({[&] { return seconds_of(baseline); },
                 [&] { return seconds_of([&] { (void)one_core.run(0, count); }); },
                 [&] { return seconds_of(all_cores); }, [&] { return seconds_of(products); }},
                9);
  if (!std::equal(theirs.begin(), theirs.end(), ours.begin())) throw error("the digests differ");
  print_headline("Poseidon column on one core: times faster", seconds[0] / seconds[1], at_least(2),
                 {"µs", seconds[1] / count * 1e6, "baseline", seconds[0] / count * 1e6});
  print_headline("Poseidon column on all cores: times faster", seconds[1] / seconds[2],
                 at_least(1.8),
                 {"µs", seconds[2] / count * 1e6, "1 core", seconds[1] / count * 1e6},
                 host.info().description);
  print_figure("ns for one of the baseline's products, in a chain", seconds[3] * 1e3);
}

void race_the_baseline(const device& on) {
  const made_up_sector sector(8 * mib, 8 * mib);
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

/// The device is taken to be busy for as long as it needs with its input already there.
void measure_throughput(const device& on) {
  const made_up_sector sector(512 * mib, 512 * mib);
  const poseidon::hasher kernels(on);
  const std::size_t columns = sector.job.layout.nodes;
  const poseidon::tree_shape shape{columns, std::size_t{1} << 18};
  const std::array streams{on.make_stream(), on.make_stream()};
  pool memory(on);
  const buffer labels = memory.allocate<node>(layers * shape.batch, streams[0]);
  const std::size_t bytes = poseidon::tree_builder::workspace_bytes(shape);
  const std::array rooms{memory.allocate(bytes, streams[0]), memory.allocate(bytes, streams[1])};
  streams[0].fill(labels, 0x35);
  streams[0].synchronize();
  const auto kernels_only = [&] {
    poseidon::column_tree_builder tree_c(kernels, layers, shape, rooms[0], streams[0]);
    poseidon::tree_builder tree_r(kernels, shape, rooms[1], streams[1]);
    for (std::size_t done = 0; done < columns; done += shape.batch) {
      tree_c.add(labels, shape.batch);
      tree_r.add_sums(labels, labels, shape.batch);
    }
    for (const stream& each : streams) each.synchronize();
  };
  // From the first batch to the last: starting and the last sync do not grow with the sector.
  const auto pipeline = [&] {
    std::vector<std::chrono::steady_clock::time_point> times;
    detail::sector_job job = sector.job;
    job.progress = [&](std::size_t) { times.push_back(std::chrono::steady_clock::now()); };
    build_sector(job, {kernels});
    const auto batches = static_cast<double>(times.size());
    return std::chrono::duration<double>(times.back() - times[0]).count() * batches / (batches - 1);
  };
  const auto seconds = alternate({pipeline, [&] { return seconds_of(kernels_only); }}, 2);
  print_against("million columns a second", static_cast<double>(columns) / seconds[0] / 1e6,
                at_least(35));
  print_against("share of the time that the device is busy", seconds[1] / seconds[0],
                at_least(0.9));
}

}  // namespace

void measure_poseidon(const real_traces& /*traces*/) {
  measure_cores();
  measure_on("opencl", "A sector", race_the_baseline);
}

void measure_poseidon_on_cuda(const real_traces& /*traces*/) {
  measure_on("cuda", "A sector of 512 MiB", measure_throughput);
}

void measure_sector_memory(const real_traces& /*traces*/) {
  print_heading("Memory for a sector, in a budget of 32 MiB");
  const poseidon::hasher kernels(open());
  for (const std::size_t bytes : {8 * mib, 512 * mib}) {
    made_up_sector sector(bytes, 8 * mib);
    double resident = 0;
    sector.job.budget_bytes = 32 * mib;
    sector.job.progress = [&](std::size_t) { resident = std::max(resident, resident_mib()); };
    detail::sector_result made;
    const double seconds = seconds_of([&] { made = build_sector(sector.job, {kernels}); });
    print_against(fmt::format("MiB held for {} MiB", bytes / mib),
                  static_cast<double>(made.peak_held_bytes) / mib, at_most(32),
                  fmt::format("{} driver allocations, {:.0f} MiB resident, {:.1f} s",
                              made.driver_allocations, resident, seconds));
  }
}

}  // namespace weir::bench
