// neighbour_list [DEVICE]
//
// Sorts particles into cells, as a neighbour list needs at each rebuild: count, scan, scatter. The
// box grows from 8,192 cells to over a million, and the scan's workspace grows with it. The
// same workspace serves to select the particles that a neighbouring domain needs.

#include <array>
#include <iostream>

#include "kernels.hpp"
// It needs those.
#include "../back_ends.hpp"

int main(int argc, char** argv) try {
  const weir::device device = argc > 1 ? weir::open(argv[1]) : weir::open();
  const cell_kernels kernels = load_for(device);
  const weir::scan<unsigned> scan(device);
  const weir::selector selector(device);
  const weir::stream stream = device.make_stream();
  weir::pool pool(device, {.initial_bytes = 16 << 20});
  weir::workspace workspace(stream, pool);

  const std::vector<unsigned> host_places = random_places();
  const weir::buffer places = pool.allocate<unsigned>(host_places.size(), stream);
  const weir::buffer ranks = pool.allocate<unsigned>(particles, stream);
  const weir::buffer sorted = pool.allocate<unsigned>(particles, stream);
  const weir::buffer flags = pool.allocate(particles, stream);
  const weir::buffer halo = pool.allocate(places.size(), stream);
  const weir::buffer halo_size = pool.allocate<unsigned>(1, stream);
  stream.upload(places, std::span(host_places));

  for (const unsigned side : sides) {
    const std::size_t cells = cells_for(side);
    const weir::buffer starts = pool.allocate<unsigned>(cells + 1, stream);
    const weir::span end = weir::span(starts).subspan(cells * sizeof(unsigned), sizeof(unsigned));

    stream.fill(starts, 0);
    kernels.count(stream, places, starts, ranks, flags, side);
    scan.exclusive(starts, starts, cells, workspace, stream, {.total = end});
    kernels.scatter(stream, places, starts, ranks, sorted, side);
    selector.select<std::array<unsigned, 3>>(places, flags, halo, halo_size, particles, workspace,
                                             stream);

    std::vector<unsigned> host_starts(cells + 1);
    std::vector<unsigned> host_sorted(particles);
    stream.download(std::span(host_starts), starts);
    stream.download(std::span(host_sorted), sorted);
    unsigned in_the_halo = 0;
    stream.download(std::span(&in_the_halo, 1), halo_size);
    stream.synchronize();
    if (in_the_halo != host_starts[std::size_t{side} * side])
      throw weir::error("the halo is wrong");
    check_cells(host_places, side, host_starts, host_sorted, workspace.size());
  }
  std::cout << device.info().name << ": driver allocations: " << pool.stats().driver_allocations
            << '\n';
  return 0;
} catch (const weir::error& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
