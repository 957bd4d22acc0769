#pragma once

#include <array>
#include <functional>
#include <vector>

#include "batch.hpp"
#include "kernels.hpp"

/// Enqueues the work on one image, which has a place in its batch, and an input and an output on
/// the device.
using image_step = std::function<void(std::size_t place, const weir::stream& on,
                                      const image& source, weir::span out, weir::span in)>;

/// One budget for all kernels and streams, about twice what the largest image needs. Without one,
/// the pool would grow whenever a new mix of sizes would make a stream wait for another's memory.
weir::pool_options temporaries_for(size largest);

/// Blur, Laplacian and resize, with an instance of each for every place in a batch.
image_step filter_through(weir::kernel_manager& kernels, const passes& device);

/// Takes batches to the device and back, on four streams.
class pipeline {
 public:
  pipeline(const weir::device& device, weir::pool& memory, size largest);

  /// Does not wait, not even for the batch before. The results are there once the events are done.
  std::array<weir::event, 4> enqueue(const batch& work, const image_step& step);

 private:
  std::array<weir::stream, 4> streams_;
  weir::frame_arena arena_;
};
