// Does the hashes of a job with an AVX-512 kernel.

#include "job.hpp"
#include "ports.hpp"
#include "poseidon/cpu/kernels.hpp"

namespace weir::detail::N_AVX3 {
bool hash_for_target(const host_hashes& job, std::uint64_t first, std::uint64_t end);
}

namespace {

bool is_right(const weir::test::guest_job& job) {
  const weir::detail::host_kernel kernel =
      job.is_for_ifma ? weir::detail::ifma_kernel() : weir::detail::N_AVX3::hash_for_target;
  decltype(job.digests) out;
  if (kernel == nullptr ||
      kernel({job.steps.data(), job.in.data(), out.data(), job.arity, job.arity, 1}, 0,
             weir::test::guest_job::count))
    return false;
  unsigned difference = 0;
  for (std::size_t i = 0; i < out.size(); ++i) difference |= out[i] ^ job.digests[i];
  return difference == 0;
}

}  // namespace

extern "C" [[gnu::section(".start")]] void start() {
  __builtin_cpu_init();
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Bochs has loaded it there
  const auto& job = *reinterpret_cast<const weir::test::guest_job*>(0x80'0000);
  weir::test::end_guest(is_right(job));
}
