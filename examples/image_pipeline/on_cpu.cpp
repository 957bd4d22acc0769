#include "passes.hpp"

namespace {

template <class Pass, class... Arguments>
void launch(const weir::stream& on, int width, int height, Pass pass, Arguments... arguments) {
  weir::cpu::launch(on, [=] {
    for (int y = 0; y < height; ++y) {
      int x = 0;
      for (; x + strip <= width; x += strip) pass(x, y, strip, arguments...);
      if (x != width) pass(x, y, width - x, arguments...);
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
        on, along.out_size, height, [](auto... all) { row_strip(all...); }, at<short>(out),
        at<unsigned char>(in), at<int>(first), at<short>(weights), along);
  }

  void columns(const weir::stream& on, weir::span out, weir::span in, weir::span first,
               weir::span weights, axis along, int width) const override {
    launch(
        on, width, along.out_size, [](auto... all) { column_strip(all...); },
        at<unsigned char>(out), at<short>(in), at<int>(first), at<short>(weights), along, width);
  }

  void laplace(const weir::stream& on, weir::span out, weir::span derived, weir::span smoothed,
               weir::span derive, weir::span smooth, axis along, int width) const override {
    launch(
        on, width, along.out_size, [](auto... all) { laplace_strip(all...); },
        at<unsigned char>(out), at<short>(derived), at<short>(smoothed), at<short>(derive),
        at<short>(smooth), along, width);
  }
};

}  // namespace

std::unique_ptr<passes> load_on_cpu() {
  return std::make_unique<cpu_passes>();
}
