#include "pipeline.hpp"

namespace {

struct on_device {
  weir::span in;
  weir::span out;
};

/// It measures the arena for the largest batch, and binds each real one.
std::vector<on_device> lay_out(weir::frame_arena& arena, const std::vector<image>& images) {
  std::vector<on_device> places;
  places.reserve(images.size());
  for (const image& each : images) {
    places.push_back({arena.allocate("input", each.shape.pixels()),
                      arena.allocate("output", output_size.pixels())});
  }
  return places;
}

std::size_t arena_bytes(const weir::pool& memory, size largest) {
  return weir::frame_arena::measure(memory, [&](weir::frame_arena& arena) {
    lay_out(arena, std::vector<image>(batch_size, {largest, 1, {}, {}}));
  });
}

}  // namespace

weir::pool_options temporaries_for(size largest) {
  constexpr std::size_t page = 2 << 20;
  const std::size_t bytes = (13 * largest.pixels() + page - 1) / page * page;
  return {.budget = bytes, .initial_bytes = bytes};
}

image_step filter_through(weir::kernel_manager& kernels, const passes& device) {
  kernels.resize(3 * batch_size);
  return [&](std::size_t place, const weir::stream& on, const image& source, weir::span out,
             weir::span in) {
    // What passes from one kernel to the next is temporary too.
    weir::scratchpad between(on);
    const weir::span blurred = between.allocate(weir::memory::device, source.shape.pixels());
    const weir::span edges = between.allocate(weir::memory::device, source.shape.pixels());

    const weir::kernel_context context(on);
    kernels.setup<blur_kernel>(3 * place, context, source.shape, source.blur_radius);
    kernels.run<blur_kernel>(3 * place, context, device, blurred, in);
    kernels.setup<laplacian_kernel>(3 * place + 1, context, source.shape);
    kernels.run<laplacian_kernel>(3 * place + 1, context, device, edges, blurred);
    kernels.setup<resize_kernel>(3 * place + 2, context, source.shape, output_size);
    kernels.run<resize_kernel>(3 * place + 2, context, device, out, edges);
  };
}

pipeline::pipeline(const weir::device& device, weir::pool& memory, size largest)
    : streams_{device.make_stream(), device.make_stream(), device.make_stream(),
               device.make_stream()},
      arena_(memory, arena_bytes(memory, largest), streams_[0]) {
  for (const weir::stream& each : streams_) arena_.used_on(each);
}

std::array<weir::event, 4> pipeline::enqueue(const batch& work, const image_step& step) {
  arena_.reset();
  const std::vector<on_device> places = lay_out(arena_, work.images());
  for (std::size_t i = 0; i < places.size(); ++i) {
    const weir::stream& on = streams_[i % streams_.size()];
    const image& source = work.images()[i];
    on.upload(places[i].in, source.pixels);
    step(i, on, source, places[i].out, places[i].in);
    on.download(source.result, places[i].out);
  }
  return {streams_[0].record(), streams_[1].record(), streams_[2].record(), streams_[3].record()};
}
