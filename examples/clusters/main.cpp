// clusters DEVICE driver|anonymous|prepared|kept FILE
//
// A detector's reconstruction chain. Sparse frames come with pauses between them; each is searched
// for clusters, whose seeds are selected on the device. The file gets each cluster's pixel and
// charge.

#include <algorithm>
#include <fstream>
#include <iostream>
#include <random>
#include <thread>
#include <vector>

#include "kernels.hpp"
// It needs those.
#include "../back_ends.hpp"

namespace {

constexpr unsigned frames = 3;
constexpr unsigned hits_in_a_frame = 2000;

/// Noise below the threshold, and hits that spread over their neighbours.
void expose(std::span<unsigned short> frame, unsigned number) {
  std::minstd_rand random(number + 1);
  for (unsigned short& each : frame) each = random() % 8;
  for (unsigned hit = 0; hit < hits_in_a_frame; ++hit) {
    const std::size_t pixel = sensor_side + random() % (sensor_pixels - 2 * sensor_side);
    frame[pixel] += 200 + random() % 800;
    for (const std::size_t near :
         {pixel - 1, pixel + 1, pixel - sensor_side, pixel + sensor_side}) {
      frame[near] += random() % 200;
    }
  }
}

struct chain_memory {
  chain_memory(weir::frame_arena& arena, const weir::selector& selector)
      : frame(arena.allocate<unsigned short>("frame", sensor_pixels)),
        seeds(arena.allocate<int>("seeds", most_seeds)),
        total(arena.allocate<int>("total", 1)) {
    // The selection is over before the first cluster is written.
    arena.reuse_group(
        [&] {
          flags = arena.allocate("flags", sensor_pixels);
          workspace = arena.allocate("workspace", selector.workspace_bytes(sensor_pixels));
        },
        [&] { clusters = arena.allocate<unsigned>("clusters", std::size_t{2} * most_seeds); });
  }

  weir::span frame;
  weir::span seeds;
  weir::span total;
  weir::span flags;
  weir::span workspace;
  weir::span clusters;
};

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> settings{"driver", "anonymous", "prepared", "kept"};
  if (argc != 4 || std::count(settings.begin(), settings.end(), argv[2]) == 0) {
    std::cerr << "usage: clusters DEVICE driver|anonymous|prepared|kept FILE\n";
    return 2;
  }
  const std::string setting = argv[2];
  const weir::device device = weir::open(argv[1]);
  const cluster_kernels kernels = load_for(device);
  const weir::selector selector(device);
  const weir::stream stream = device.make_stream();
  weir::pool pool(device, {.keep = {.bytes = setting == "kept" ? std::size_t{64} << 20 : 0},
                           .driver_allocated = setting == "driver"});
  const auto layout = [&](weir::frame_arena& arena) { return chain_memory(arena, selector); };
  weir::frame_arena arena(pool, weir::frame_arena::measure(pool, layout), stream);

  std::ofstream file(argv[3], std::ios::binary);
  std::vector<unsigned short> exposure(sensor_pixels);
  for (unsigned number = 0; number < frames; ++number) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if (setting == "prepared") pool.prepare();  // the trigger comes before the data
    expose(exposure, number);

    const auto [frame, seeds, total, flags, workspace, clusters] = layout(arena);
    stream.upload(frame, std::span(exposure));
    kernels.mark(stream, frame, flags);
    selector.select_indices<int>(flags, seeds, total, sensor_pixels, workspace, stream);
    kernels.gather(stream, frame, seeds, total, clusters);

    unsigned count = 0;
    stream.download(std::span(&count, 1), total);
    stream.synchronize();
    std::vector<char> found(2 * sizeof(unsigned) * count);
    stream.download(std::span(found), clusters);
    stream.synchronize();
    arena.reset();
    file.write(found.data(), std::ssize(found));
    std::cout << "frame " << number << ": " << count << " clusters\n";
  }
  if (!file.flush()) throw weir::error(std::string("cannot write ") + argv[3]);
  return 0;
} catch (const weir::error& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
