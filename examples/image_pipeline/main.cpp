// image_pipeline [DEVICE]
//
// Batches of images of mixed sizes go through a blur, a Laplacian and a resize, on four streams.
// The next batch is enqueued while the last still runs, and every result is checked.

#include <algorithm>
#include <iostream>

#include "pipeline.hpp"

int main(int argc, char** argv) try {
  constexpr std::uint32_t batches = 4;
  constexpr size largest{1280, 960};
  const weir::device device = argc > 1 ? weir::open(argv[1]) : weir::open();
  const auto code = load_passes(device);
  weir::set_default_pool(device, weir::pool(device, temporaries_for(largest)));
  weir::pool frames(device);
  weir::pool pinned(device, {.kind = weir::memory::pinned});
  const weir::stream loader = device.make_stream();
  std::array staged{batch(pinned, loader, largest), batch(pinned, loader, largest)};

  weir::kernel_manager kernels;
  const image_step step = filter_through(kernels, *code);
  pipeline line(device, frames, largest);
  std::array<weir::event, 4> last;
  for (std::uint32_t number = 0; number <= batches; ++number) {
    std::array<weir::event, 4> next;
    if (number < batches) {
      staged[number % 2].decode(number);
      next = line.enqueue(staged[number % 2], step);
    }
    for (const weir::event& each : std::exchange(last, next)) each.synchronize();
    for (const image& each : staged[(number + 1) % 2].images()) {
      const std::vector<std::uint8_t> expected = reference_result(each);
      if (!std::equal(expected.begin(), expected.end(), each.result.begin())) {
        throw weir::error("an image differs from the reference");
      }
    }
  }

  const weir::pool_stats temporary = weir::default_pool(device).stats();
  std::cout << device.info().name << ": " << batches * batch_size << " images equal the reference\n"
            << "temporary memory: " << temporary.peak_held_bytes / 1024 << " KiB held, in "
            << temporary.driver_allocations << " driver allocations\n";
  return 0;
} catch (const weir::error& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
