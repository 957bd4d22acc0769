#include "passes.hpp"

namespace {

template <class Pixel, class... Arguments>
void launch(const weir::stream& on, int width, int height, Pixel pixel, Arguments... arguments) {
  weir::cpu::launch(on, [=] {
    for (int y = 0; y < height; ++y) {
      for (int x = 0; x < width; ++x) pixel(x, y, arguments...);
    }
  });
}

template <class T>
T* at(weir::span memory) {
  return static_cast<T*>(weir::cpu::pointer(memory));
}

class cpu_passes final : public passes {
  void rows(const weir::stream& on, weir::span out, weir::span in, weir::span first,
            weir::span weights, axis along, int height) const override {
    launch(
        on, along.out_size, height, [](auto... all) { row_pixel(all...); }, at<short>(out),
        at<unsigned char>(in), at<int>(first), at<short>(weights), along);
  }

  void columns(const weir::stream& on, weir::span out, weir::span in, weir::span first,
               weir::span weights, axis along, int width) const override {
    launch(
        on, width, along.out_size, [](auto... all) { column_pixel(all...); },
        at<unsigned char>(out), at<short>(in), at<int>(first), at<short>(weights), along, width);
  }

  void laplace(const weir::stream& on, weir::span out, weir::span derived, weir::span smoothed,
               weir::span derive, weir::span smooth, axis along, int width) const override {
    launch(
        on, width, along.out_size, [](auto... all) { laplace_pixel(all...); },
        at<unsigned char>(out), at<short>(derived), at<short>(smoothed), at<short>(derive),
        at<short>(smooth), along, width);
  }
};

}  // namespace

std::unique_ptr<passes> passes_on_cpu() {
  return std::make_unique<cpu_passes>();
}
