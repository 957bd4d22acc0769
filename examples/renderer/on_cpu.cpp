#include "shader.hpp"

// There is nothing to reserve: the kernel runs on the stack of the stream's own thread.
shader load_on_cpu() {
  return [](const weir::stream& on, weir::span image, weir::span texture, unsigned texture_side,
            unsigned layer) {
    auto* const colours = static_cast<unsigned*>(weir::cpu::pointer(image));
    const auto* const texels = static_cast<const unsigned*>(weir::cpu::pointer(texture));
    weir::cpu::launch(on, [=] {
      for (unsigned i = 0; i < pixels; ++i) shade_pixel(i, colours, texels, texture_side, layer);
    });
  };
}
