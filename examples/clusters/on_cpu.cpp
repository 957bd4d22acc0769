#include "kernels.hpp"

cluster_kernels load_on_cpu() {
  const auto mark = [](const weir::stream& on, weir::span frame, weir::span flags) {
    weir::cpu::launch(
        on, [frame = frame.as<unsigned short>().data(), flags = flags.as<unsigned char>()] {
          for (int i = 0; i < sensor_pixels; ++i) flags[i] = is_seed(frame, i);
        });
  };
  const auto gather = [](const weir::stream& on, weir::span frame, weir::span seeds,
                         weir::span count, weir::span clusters) {
    weir::cpu::launch(on,
                      [frame = frame.as<unsigned short>().data(), seeds = seeds.as<int>().data(),
                       count = count.as<int>().data(), to = clusters.as<unsigned>().data()] {
                        for (int i = 0; i < *count; ++i) gather_cluster(frame, seeds, count, to, i);
                      });
  };
  return {mark, gather};
}
