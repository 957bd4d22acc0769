#include "../opencl_kernels.hpp"
#include "passes.hpp"

extern const void* const filters_source;

namespace {

std::size_t strips(std::size_t width, std::size_t height) {
  return (width + strip - 1) / strip * height;
}

class opencl_passes final : public passes {
 public:
  explicit opencl_passes(const std::shared_ptr<_cl_program>& program)
      : rows_(make_kernel(program, "filter_rows")),
        columns_(make_kernel(program, "filter_columns")),
        laplace_(make_kernel(program, "laplace_columns")) {}

 private:
  void rows(const weir::stream& on, weir::span out, weir::span in, weir::span first,
            weir::span weights, axis along, int height) const override {
    launch(on, rows_, strips(along.out_size, height), out, in, first, weights, along, height);
  }

  void columns(const weir::stream& on, weir::span out, weir::span in, weir::span first,
               weir::span weights, axis along, int width) const override {
    launch(on, columns_, strips(width, along.out_size), out, in, first, weights, along, width);
  }

  void laplace(const weir::stream& on, weir::span out, weir::span derived, weir::span smoothed,
               weir::span derive, weir::span smooth, axis along, int width) const override {
    launch(on, laplace_, strips(width, along.out_size), out, derived, smoothed, derive, smooth,
           along, width);
  }

  opencl_kernel rows_;
  opencl_kernel columns_;
  opencl_kernel laplace_;
};

}  // namespace

std::unique_ptr<passes> load_on_opencl(const weir::device& device) {
  return std::make_unique<opencl_passes>(build_program(device, filters_source));
}
