// The three kernels. None sizes or keeps temporary memory: each asks for it when it runs.
// The context is `auto` only so that weir's benchmark can run them on other memory too.
#pragma once

#include "passes.hpp"
#include "tables.hpp"

/// One table along the rows, and then one along the columns.
class separable_kernel {
 public:
  void run(const auto& context, const passes& device, weir::span out, weir::span in) const {
    const size between{across_.along.out_size, down_.along.in_size};
    const weir::span rows =
        context.scratch().template allocate<short>(weir::memory::device, between.pixels());
    const auto [x_first, x_weights, y_first, y_weights] =
        context.scratch().upload(across_.first, across_.weights, down_.first, down_.weights);
    device.rows(context.stream(), rows, in, x_first, x_weights, across_.along, between.height);
    device.columns(context.stream(), out, rows, y_first, y_weights, down_.along, between.width);
  }

 protected:
  table across_;
  table down_;
};

struct blur_kernel : separable_kernel {
  void setup(const auto& /*context*/, size image, int radius) {
    across_ = gaussian(image.width, radius);
    down_ = gaussian(image.height, radius);
  }
};

struct resize_kernel : separable_kernel {
  void setup(const auto& /*context*/, size from, size to) {
    across_ = resampling(from.width, to.width);
    down_ = resampling(from.height, to.height);
  }
};

class laplacian_kernel {
 public:
  void setup(const auto& /*context*/, size image) {
    image_ = image;
    across_ = sliding(image.width, smoothing);
  }

  void run(const auto& context, const passes& device, weir::span out, weir::span in) const {
    auto& scratch = context.scratch();
    const weir::span derived =
        scratch.template allocate<short>(weir::memory::device, image_.pixels());
    const weir::span smoothed =
        scratch.template allocate<short>(weir::memory::device, image_.pixels());
    const auto [first, derive, smooth] =
        scratch.upload(across_.first, second_derivative, smoothing);
    const axis down{image_.height, image_.height, across_.along.taps, 0};
    device.rows(context.stream(), derived, in, first, derive, across_.along, image_.height);
    device.rows(context.stream(), smoothed, in, first, smooth, across_.along, image_.height);
    device.laplace(context.stream(), out, derived, smoothed, derive, smooth, down, image_.width);
  }

 private:
  size image_;
  table across_;
};
