// The same rebuild as in main.cpp, in a SYCL program that keeps its own queue and memory. It takes
// only the scan from weir, with one workspace for the largest box.

#include <iostream>

#include <weir/scan.hpp>
#include <weir/sycl.hpp>

#include "box.hpp"

using counter = sycl::atomic_ref<unsigned, sycl::memory_order::relaxed, sycl::memory_scope::device>;

int main() try {
  sycl::queue queue{sycl::property::queue::in_order()};
  const weir::device device = weir::sycl::adopt_context(queue.get_context(), queue.get_device());
  const weir::stream stream = weir::sycl::adopt_stream(device, queue);
  const weir::scan<unsigned> scan(device);

  constexpr std::size_t most_cells = cells_for(sides.back());
  const std::size_t workspace_bytes = scan.workspace_bytes(most_cells);
  const std::vector<unsigned> host_places = random_places();
  auto* const places = sycl::malloc_device<unsigned>(host_places.size(), queue);
  auto* const ranks = sycl::malloc_device<unsigned>(particles, queue);
  auto* const sorted = sycl::malloc_device<unsigned>(particles, queue);
  auto* const starts = sycl::malloc_device<unsigned>(most_cells + 1, queue);
  void* const room = sycl::malloc_device(workspace_bytes, queue);
  const auto workspace = weir::sycl::adopt_memory(device, room, workspace_bytes);
  const auto all_starts =
      weir::sycl::adopt_memory(device, starts, (most_cells + 1) * sizeof(unsigned));
  queue.copy(host_places.data(), places, host_places.size());

  for (const unsigned side : sides) {
    const std::size_t cells = cells_for(side);
    const weir::span end =
        weir::span(all_starts).subspan(cells * sizeof(unsigned), sizeof(unsigned));

    queue.fill(starts, 0U, cells);
    queue.parallel_for(sycl::range(particles), [=](sycl::id<1> i) {
      ranks[i] = counter(starts[cell_of(places, i, side)])++;
    });
    scan.exclusive(all_starts, all_starts, cells, workspace, stream, {.total = end});
    queue.parallel_for(sycl::range(particles), [=](sycl::id<1> i) {
      sorted[starts[cell_of(places, i, side)] + ranks[i]] = i;
    });

    std::vector<unsigned> host_starts(cells + 1);
    std::vector<unsigned> host_sorted(particles);
    queue.copy(starts, host_starts.data(), cells + 1);
    queue.copy(sorted, host_sorted.data(), particles).wait();
    check_cells(host_places, side, host_starts, host_sorted, workspace_bytes);
  }
  for (void* const each : std::array<void*, 5>{places, ranks, sorted, starts, room}) {
    sycl::free(each, queue);
  }
  return 0;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
