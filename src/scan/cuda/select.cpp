#include <array>

#include "backends/cuda/memory.hpp"
#include "backends/cuda/stream.hpp"
#include "scan/cuda/engine.hpp"
#include "scan/select_runs.hpp"

namespace weir::detail {
namespace {

class cuda_selector final : public run_select_engine {
 public:
  explicit cuda_selector(const device& owner)
      : run_select_engine(owner, cuda_tile::lanes),
        kernels_(builtin_cuda_kernels(owner)),
        kernel_(kernels_->kernel("weir_select")) {}

 private:
  void launch(const select_job& job, const select_values& values, stream_state& on) const override {
    const std::array places{&job.in,       &job.flags,   &job.out,
                            &job.selected, &job.counted, &job.workspace};
    std::array<cu::address, 6> addresses{};
    std::array<void*, 7> arguments{};
    for (std::size_t i = 0; i < places.size(); ++i) {
      addresses[i] = cuda_address_or_null(*places[i]);
      arguments[i] = &addresses[i];
    }
    select_values given = values;
    arguments.back() = &given;
    static_cast<cuda_stream&>(on).launch(kernel_, {.grid = {values.groups}, .block = {lanes()}},
                                         arguments.data());
  }

  std::shared_ptr<const cuda::program> kernels_;
  cu::function kernel_;
};

}  // namespace

select_handle load_select_on_cuda(const device& owner) {
  return std::make_shared<cuda_selector>(owner);
}

}  // namespace weir::detail
