#include <cuda_runtime_api.h>

#include <weir/cuda.hpp>

#include "../timing.hpp"
#include "cuda_peers.hpp"
#include "race.hpp"

namespace weir::bench {

void race_on_cuda(const device& on) {
  const auto measure = []<class T>(const scan_race& race, T /*type*/) {
    const cuda_peers<T> peers{static_cast<const T*>(cuda::pointer(race.in)),
                              static_cast<T*>(cuda::pointer(race.out)), race.count,
                              cuda::native(race.work)};
    const buffer storage = pool(race.owner).allocate(peers.with_cub(nullptr, 0), race.work);
    void* const kept = cuda::pointer(storage);
    const auto finish = [&] { cudaStreamSynchronize(peers.stream); };
    const scan_times times =
        race.time({race.weir_rival(finish),
                   {"CUB", [&] { peers.with_cub(kept, storage.size()); }, finish},
                   {"Thrust", [&] { peers.with_thrust(); }, finish},
                   {"copy", [&] { peers.copy(); }, finish, true}});
    race.print_lead(times, 1, race.kind == race_kind::floats ? 0.667 : 1);
    if (race.count <= detail::mib) race.print_lead(times, 2, 2);
    if (race.count > scan_counts.back()) race.print_lead(times, 3, 0.9);
  };
  // As in a program of the runtime API, where the context is always current.
  if (cudaSetDevice(0) != cudaSuccess) return print_skipped("the CUDA runtime does not start");
  for_each_race(on, measure);
  measure(scan_race(on, 256 * detail::mib, race_kind::integers), std::int32_t());
  measure(scan_race(on, 256 * detail::mib, race_kind::floats), float());
  for_each_selection(on, [](const scan_race& race) {
    const cuda_peers<int> peers{static_cast<const int*>(cuda::pointer(race.in)),
                                static_cast<int*>(cuda::pointer(race.out)), race.count,
                                cuda::native(race.work)};
    const void* const flags = cuda::pointer(race.flags);
    void* const selected = cuda::pointer(race.selected);
    const std::size_t bytes = peers.select_with_cub(nullptr, 0, flags, selected);
    workspace kept(race.work);
    const auto with_cub = [&] {
      peers.select_with_cub(cuda::pointer(kept.lend(bytes)), bytes, flags, selected);
    };
    const auto finish = [&] { cudaStreamSynchronize(peers.stream); };
    race.print_lead(race.time({race.weir_rival(finish), {"CUB", with_cub, finish}}), 1, 1);
  });
}

}  // namespace weir::bench
