#pragma once

#include <cstddef>
#include <cstdint>

#include <weir/device.hpp>

namespace weir::test {

struct scene_tally {
  std::size_t on_device = 0;
  std::size_t on_host = 0;
  std::size_t nowhere = 0;
  std::size_t moved_out = 0;
  std::size_t moved_back = 0;
};

/// Leaves two pools of the device with holes and with frees pending on three streams. Then predicts
/// a random list of buffers, allocates it, makes room and brings buffers back, and checks each
/// step. The device should have about `room_bytes` available.
void run_scene(const device& gpu, std::size_t room_bytes, std::uint64_t seed, scene_tally& tally);

}  // namespace weir::test
