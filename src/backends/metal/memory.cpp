#include "backends/metal/memory.hpp"

#include "device/access.hpp"
#include "device/host_region.hpp"
#include "os/process_exit.hpp"

namespace weir::detail {
namespace {

/// Null where the system or the GPU has none.
objc::ref make_residency_set(objc::id device) {
  objc::id descriptors = objc::class_named("MTLResidencySetDescriptor");
  if (descriptors == nullptr || mtl::supports_family(device, mtl::family_apple6) == 0)
    return nullptr;
  const objc::ref descriptor = objc::own(mtl::make_new(descriptors));
  return objc::own(mtl::new_residency_set(device, descriptor.get(), nullptr));
}

objc::ref wrap_in_a_buffer(objc::id device, const segment_request& wanted) {
  std::shared_ptr pages = anonymous_pages::allocate(wanted.bytes, wanted.alignment);
  if (!pages) return nullptr;
  // Command buffers can keep a buffer after its release, so the block owns the pages.
  const objc::block_for_one_call deallocator([pages](void* /*start*/) {});
  objc::ref made = objc::own(mtl::new_buffer_no_copy(device, pages->start(), pages->size(),
                                                     mtl::shared_and_tracked, &deallocator));
  // Whether Metal calls it for a buffer that it refuses is not documented.
  if (!made && pages.use_count() > 1) deallocator.cancel();
  return made;
}

}  // namespace

bool metal_pager::renew_set() const {
  if (set_) mtl::request_residency(set_.get());
  return set_ != nullptr;
}

void metal_pager::make_resident(extent /*part*/) {
  owner_.touch({buffer_}, true);
}

// The set is on no queue, which could take only 32. Commands bind their buffers themselves.
void metal_pager::keep(extent part) {
  make_resident(part);
  const objc::autorelease_pool scope;
  set_ = make_residency_set(owner_.handle());
  if (!set_) return;
  mtl::add_allocation(set_.get(), buffer_);
  mtl::commit(set_.get());
  mtl::request_residency(set_.get());
}

// NOLINTNEXTLINE(bugprone-exception-escape): only loading Metal can throw, and it is loaded
void metal_pager::let_go(extent /*part*/) noexcept {
  const objc::ref set = std::exchange(set_, nullptr);
  if (!set || driver_is_gone(backend_kind::metal)) return;
  const objc::autorelease_pool scope;
  mtl::end_residency(set.get());
  mtl::remove_allocation(set.get(), buffer_);
  mtl::commit(set.get());
}

std::shared_ptr<std::byte> metal_buffer::bytes_at(std::size_t offset) const {
  if (pages_.start() == nullptr) {
    throw invalid_argument(
        "a Metal buffer that is not in shared storage takes only kernels and fills of whole words");
  }
  return {buffer_, pages_.start() + offset};
}

const metal_buffer& metal_buffer_at(const location& place) {
  host_region::refuse(*place.base);
  return as_native<metal_buffer>(*place.base, place.base->device(), "metal");
}

std::unique_ptr<region> allocate_metal_buffer(metal_device& owner, const segment_request& wanted) {
  const objc::autorelease_pool scope;
  if (wanted.driver_allocated && wanted.alignment > host_page_bytes()) {
    throw invalid_argument("Metal's own buffers are aligned to a page at most");
  }
  objc::ref made =
      wanted.driver_allocated
          ? objc::own(mtl::new_buffer(owner.handle(), round_up(wanted.bytes, host_page_bytes()),
                                      mtl::shared_and_tracked))
          : wrap_in_a_buffer(owner.handle(), wanted);
  if (!made) return nullptr;
  auto* const contents = static_cast<std::byte*>(mtl::contents(made.get()));
  return std::make_unique<metal_buffer>(
      owner, std::move(made), contents,
      wanted.kind != memory::device && wanted.kind != spill_memory);
}

}  // namespace weir::detail
