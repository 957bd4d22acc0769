#include "backends/sycl/memory.hpp"

#include "core/sizes.hpp"

namespace weir::detail {
namespace {

class usm_segment final : public usm_region {
 public:
  usm_segment(sycl_device& owner, void* taken, std::size_t skipped, ::sycl::usm::alloc kind)
      : usm_region(owner, static_cast<std::byte*>(taken) + skipped, kind), taken_(taken) {}

  ~usm_segment() override {
    if (driver_is_gone(backend_kind::sycl)) return;
    try {
      ::sycl::free(taken_, static_cast<sycl_device&>(device()).context());
    } catch (const ::sycl::exception&) {
      // There is nobody to tell.
    }
  }

 private:
  void* taken_;
};

}  // namespace

// Runtimes refuse alignments past a limit of their own, which may be as low as 128 bytes.
std::unique_ptr<region> allocate_usm(sycl_device& owner, ::sycl::usm::alloc kind, std::size_t bytes,
                                     std::size_t alignment) {
  void* const taken = sycl_call("an allocation", [&] {
    return ::sycl::malloc(bytes + alignment, owner.id(), owner.context(), kind);
  });
  if (taken == nullptr) return nullptr;
  const auto address = reinterpret_cast<std::uintptr_t>(taken);
  return std::make_unique<usm_segment>(owner, taken, round_up(address, alignment) - address, kind);
}

}  // namespace weir::detail
