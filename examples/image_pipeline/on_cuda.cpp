#include <weir/cuda.hpp>

#include "passes.hpp"

extern const void* const filters_fatbin;

namespace {

weir::cuda::launch_shape over(unsigned width, unsigned height) {
  constexpr unsigned lanes = 128;
  return {.grid = {(width + lanes - 1) / lanes, height}, .block = {lanes}};
}

class cuda_passes final : public passes {
 public:
  explicit cuda_passes(const weir::device& device) : program_(device, filters_fatbin) {}

 private:
  void rows(const weir::stream& on, weir::span out, weir::span in, weir::span first,
            weir::span weights, axis along, int height) const override {
    weir::cuda::launch(on, rows_, over(along.out_size, height), out, in, first, weights, along);
  }

  void columns(const weir::stream& on, weir::span out, weir::span in, weir::span first,
               weir::span weights, axis along, int width) const override {
    weir::cuda::launch(on, columns_, over(width, along.out_size), out, in, first, weights, along,
                       width);
  }

  void laplace(const weir::stream& on, weir::span out, weir::span derived, weir::span smoothed,
               weir::span derive, weir::span smooth, axis along, int width) const override {
    weir::cuda::launch(on, laplace_, over(width, along.out_size), out, derived, smoothed, derive,
                       smooth, along, width);
  }

  weir::cuda::program program_;
  CUfunc_st* rows_ = program_.kernel("filter_rows");
  CUfunc_st* columns_ = program_.kernel("filter_columns");
  CUfunc_st* laplace_ = program_.kernel("laplace_columns");
};

}  // namespace

std::unique_ptr<passes> load_on_cuda(const weir::device& device) {
  return std::make_unique<cuda_passes>(device);
}
