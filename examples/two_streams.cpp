// One stream uploads each frame and another downloads it. After the first, no frame allocates.

#include <cstdint>
#include <iostream>
#include <vector>

#include <weir/weir.hpp>

int main(int argc, char** argv) try {
  weir::device device = argc > 1 ? weir::open(argv[1]) : weir::open();
  weir::stream producer = device.make_stream();
  weir::stream consumer = device.make_stream();
  weir::pool pool(device, {.budget = 256 << 20});

  for (std::int32_t frame = 1; frame <= 100; ++frame) {
    std::vector<std::int32_t> cells(1'000'000, frame);
    std::vector<std::int32_t> result(cells.size());

    weir::buffer data = pool.allocate(cells.size() * sizeof(cells[0]), producer);
    producer.upload(data, std::span(cells));

    consumer.wait(producer.record());
    data.used_on(consumer);
    consumer.download(std::span(result), data);
    data.reset();  // safe while both streams are still at work

    consumer.synchronize();
    if (result != cells) return 1;
  }

  weir::pool_stats now = pool.stats();
  std::cout << device.info().name << ": 100 frames, driver allocations: " << now.driver_allocations
            << '\n';
  return 0;
} catch (const weir::error& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
