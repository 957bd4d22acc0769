#include <weir/cuda.hpp>

#include "backends/cuda/memory.hpp"
#include "backends/cuda/stream.hpp"
#include "core/sizes.hpp"
#include "poseidon/engine.hpp"

extern const void* const weir_poseidon_fatbin;

namespace weir::detail {
namespace {

class cuda_poseidon final : public poseidon_engine {
 public:
  explicit cuda_poseidon(const device& owner)
      : poseidon_engine(owner),
        program_(owner, weir_poseidon_fatbin),
        hash_(program_.kernel("weir_poseidon_hash")),
        add_(program_.kernel("weir_poseidon_add")) {
    cuda::reserve_stacks(owner, {hash_});
  }

  void hash(const hash_job& job, stream_state& on) const override {
    launch(hash_, on, job.count, cuda_address(access::locate(steps(job.arity))),
           cuda_address(job.in), cuda_address(job.out), cuda_address(job.fault), job.count,
           job.arity, job.hash_stride, job.input_stride);
  }

  void add(const sum_job& job, stream_state& on) const override {
    launch(add_, on, job.count, cuda_address(job.data), cuda_address_or_null(job.keys),
           cuda_address(job.out), cuda_address(job.fault), job.count);
  }

 private:
  template <class... Arguments>
  static void launch(cu::function kernel, stream_state& on, std::size_t count,
                     Arguments... arguments) {
    constexpr unsigned lanes = 128;
    std::array<void*, sizeof...(arguments)> addresses{&arguments...};
    static_cast<cuda_stream&>(on).launch(
        kernel, {.grid = {static_cast<unsigned>(parts_of(count, lanes))}, .block = {lanes}},
        addresses.data());
  }

  cuda::program program_;  // its end waits for the kernels, before the steps are freed
  cu::function hash_;
  cu::function add_;
};

}  // namespace

poseidon_handle load_poseidon_on_cuda(const device& owner) {
  if (weir_poseidon_fatbin == nullptr) {
    throw error("this weir was built without nvcc, so it has no Poseidon for " + owner.info().name);
  }
  return std::make_shared<cuda_poseidon>(owner);
}

}  // namespace weir::detail
