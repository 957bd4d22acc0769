// A sector of 11 layers on a GPU, beside its kernels alone.

#include "../timing.hpp"
#include "../workloads.hpp"
#include "backends/opencl/device.hpp"
#include "device/access.hpp"
#include "made_up_sector.hpp"
#include "poseidon/engine.hpp"

namespace weir::bench {
namespace {

/// The device is taken to be busy for as long as it needs with its input already there.
void measure_throughput(const device& on) {
  const made_up_sector sector(512 * detail::mib);
  const poseidon::hasher kernels(on);
  const std::size_t columns = sector.job.layout.nodes;
  const poseidon::tree_shape shape{columns, std::size_t{1} << 18};
  const std::array streams{on.make_stream(), on.make_stream()};
  pool memory(on);
  const buffer labels = memory.allocate<poseidon::node>(layers * shape.batch, streams[0]);
  const std::size_t bytes = poseidon::tree_builder::workspace_bytes(shape);
  const std::array rooms{memory.allocate(bytes, streams[0]), memory.allocate(bytes, streams[1])};
  streams[0].fill(labels, 0x35);
  streams[0].synchronize();
  const auto kernels_only = [&] {
    poseidon::column_tree_builder tree_c(kernels, layers, shape, rooms[0], streams[0]);
    poseidon::tree_builder tree_r(kernels, shape, rooms[1], streams[1]);
    for (std::size_t done = 0; done < columns; done += shape.batch) {
      tree_c.add(labels, shape.batch);
      tree_r.add(labels, shape.batch);
    }
    for (const stream& each : streams) each.synchronize();
  };
  // From the first batch to the last: starting and the last sync do not grow with the sector.
  const auto pipeline = [&] {
    std::vector<std::chrono::steady_clock::time_point> times;
    detail::sector_job job = sector.job;
    job.progress = [&](detail::sector_pass, std::size_t) {
      times.push_back(std::chrono::steady_clock::now());
    };
    build_sector(job, {kernels});
    const auto batches = static_cast<double>(times.size());
    return std::chrono::duration<double>(times.back() - times[0]).count() * batches / (batches - 1);
  };
  const auto seconds = alternate({pipeline, [&] { return seconds_of(kernels_only); }}, 2);
  print_against("million columns a second", static_cast<double>(columns) / seconds[0] / 1e6,
                at_least(40));
  print_against("share of the time that the device is busy", seconds[1] / seconds[0],
                at_least(0.9));
}

/// Columns alone, in each shape that fits in 48 KiB of shared memory.
void sweep_shapes(const device& on) {
  const bool is_cuda = detail::backend_of(on) == detail::backend_kind::cuda;
  if (!is_cuda && detail::opencl_device_of(on).is_cpu()) return print_skipped("this is no GPU");
  constexpr std::size_t count = std::size_t{1} << 20;
  const stream work = on.make_stream();
  pool memory(on);
  const buffer labels = memory.allocate<poseidon::node>(layers * count, work);
  const buffer digests = memory.allocate<poseidon::node>(count, work);
  const buffer fault = memory.allocate(4, work);
  work.fill(labels, 0x35);
  poseidon::hasher kernels(on);
  const auto measure = [&](const std::string& shape) {
    const auto columns = [&] {
      kernels.hash(layers, labels, digests, count, fault, work);
      work.synchronize();
    };
    const double seconds = alternate({[&] { return seconds_of(columns); }}, 1)[0];
    print_against("million columns a second, " + shape, count / seconds / 1e6, no_target);
  };
  measure("as by default");
  for (const unsigned slots : {0, 10, 21, 24, 35}) {
    for (const unsigned block : {32, 64, 128}) {
      for (const unsigned resident : {0, 128, 256, 512}) {
        const detail::gpu_shape shape{block, resident, slots};
        // OpenCL compiles the kernel for each.
        if (shape.shared_bytes() >= 48 * detail::kib ||
            (!is_cuda && (resident != 0 || block == 128)))
          continue;
        detail::access::replace_state(
            kernels,
            is_cuda ? detail::load_poseidon_on_cuda(on, shape)
                    : detail::load_poseidon_on_opencl(on, detail::kernel_shape::for_gpus, shape));
        measure(fmt::format("{} shared slots, blocks of {}, {} resident", slots, block,
                            resident == 0 ? "all" : std::to_string(resident)));
      }
    }
  }
}

}  // namespace

void sweep_poseidon_shapes(const char* device_name) {
  measure_on(device_name, "Shapes of the Poseidon kernel", sweep_shapes);
}

void measure_poseidon_on_cuda(const real_traces& /*traces*/) {
  measure_on("cuda", "A sector of 512 MiB", measure_throughput);
}

}  // namespace weir::bench
