// renderer [DEVICE [IMAGE.ppm]]
//
// Renders a scene whose textures are 1.5 times the budget, and again with no budget. It knows where
// each texture will be before it loads any, and the two images are the same.

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <optional>
#include <vector>

#include "shader.hpp"
// It needs those.
#include "../back_ends.hpp"

namespace {

constexpr std::size_t mib = 1 << 20;
constexpr std::size_t budget = 32 * mib;

struct texture {
  unsigned side;
  int priority;

  [[nodiscard]] std::size_t bytes() const { return sizeof(unsigned) * side * side; }
};

// 48 MiB. What is near the camera has a higher priority.
constexpr std::array<texture, 9> scene{{{2048, 1},
                                        {2048, 0},
                                        {1024, 2},
                                        {1024, 2},
                                        {1024, 0},
                                        {512, 1},
                                        {512, 1},
                                        {512, 0},
                                        {512, 0}}};

/// Rings of a different colour and centre for each layer, with specks for the median to remove.
std::vector<unsigned> paint(unsigned side, unsigned layer) {
  std::vector<unsigned> texels(std::size_t{side} * side);
  for (unsigned i = 0; i < texels.size(); ++i) {
    const unsigned x = i % side * 512 / side - layer * 61;
    const unsigned y = i / side * 512 / side - layer * layer * 37 % 512;
    const unsigned ring = (x * x + y * y) / (64 + 48 * layer) % 256;
    const unsigned speck = i * 2654435761U;
    texels[i] =
        speck % 7 == 0 ? speck : ring << 8 * (layer % 3) | (255 - ring) << 8 * (layer * 2 % 3);
  }
  return texels;
}

std::vector<unsigned> render(const weir::device& device, const shader& shade,
                             std::optional<std::size_t> limit) {
  const weir::stream stream = device.make_stream();
  weir::pool pool(device, {.budget = limit});

  std::vector<weir::planned_buffer> plans;
  plans.reserve(scene.size() + 1);
  for (const texture& each : scene) plans.push_back({each.bytes(), each.priority});
  plans.push_back({.bytes = pixels * sizeof(unsigned), .device_only = true});
  const std::vector<weir::place> places = pool.predict(plans);
  std::cout << "predicted: " << std::count(places.begin(), places.end(), weir::place::host)
            << " of " << scene.size() << " textures on the host\n";

  const std::vector<weir::spillable_buffer> buffers = pool.allocate_all(plans, stream);
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].where() != places[i]) throw weir::error("the prediction was wrong");
  }
  for (unsigned layer = 0; layer < scene.size(); ++layer) {
    const std::vector<unsigned> texels = paint(scene.at(layer).side, layer);
    stream.upload(buffers[layer], std::span(texels));
    stream.synchronize();
  }

  // A buffer becomes a span at each launch, so the kernel gets it wherever it is by then.
  const weir::spillable_buffer& image = buffers.back();
  const auto shade_layers = [&](unsigned first, unsigned end) {
    for (unsigned i = first; i < end; ++i) shade(stream, image, buffers[i], scene.at(i).side, i);
  };
  stream.fill(image, 0);
  shade_layers(0, 3);

  // Halfway through, a stage needs half of the budget on the device. Textures give way, and return.
  std::vector<std::uint64_t> moved;
  weir::buffer stage = pool.allocate_making_room(budget / 2, stream, moved);
  stream.fill(stage, 0xFF);
  shade_layers(3, 6);
  stage.reset();
  pool.bring_back(stream, moved);
  shade_layers(6, scene.size());

  std::vector<unsigned> colours(pixels);
  stream.download(std::span(colours), image);
  stream.synchronize();
  const weir::pool_stats stats = pool.stats();
  std::cout << "at most " << stats.peak_held_bytes / mib << " MiB on the device and "
            << stats.peak_spilled_bytes / mib << " MiB on the host; " << moved.size() << " moves\n";
  return colours;
}

void save(const std::vector<unsigned>& colours, const char* path) {
  std::ofstream file(path, std::ios::binary);
  file << "P6\n" << image_side << ' ' << image_side << "\n255\n";
  for (const unsigned colour : colours) {
    for (const int shift : {0, 8, 16}) file.put(static_cast<char>(colour >> shift));
  }
  if (!file.flush()) throw weir::error(std::string("cannot write ") + path);
}

}  // namespace

int main(int argc, char** argv) try {
  weir::set_log_sink([](weir::log_level, std::string_view line) { std::cout << line << '\n'; });
  const weir::device device = argc > 1 ? weir::open(argv[1]) : weir::open();
  const shader shade = load_for(device);
  device.set_headroom(32 * mib);

  std::cout << "\nwith a budget of " << budget / mib << " MiB\n";
  const std::vector<unsigned> limited = render(device, shade, budget);
  std::cout << "\nwithout one\n";
  if (render(device, shade, std::nullopt) != limited) throw weir::error("the images differ");
  std::cout << "\nthe images are the same\n";
  if (argc > 2) save(limited, argv[2]);
  return 0;
} catch (const weir::error& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
