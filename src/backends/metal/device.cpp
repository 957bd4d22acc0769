#include "backends/metal/device.hpp"

#include "backends/backends.hpp"
#include "backends/metal/kernel.hpp"
#include "backends/metal/memory.hpp"
#include "backends/metal/stream.hpp"
#include "core/weak_cache.hpp"
#include "device/access.hpp"
#include "device/host_region.hpp"

namespace weir::detail {
namespace {

std::vector<objc::ref> unified_metal_devices() {
  const objc::autorelease_pool scope;
  const objc::ref all = objc::copy_all_devices();
  std::vector<objc::ref> unified;
  for (std::size_t i = 0; all && i < mtl::count(all.get()); ++i) {
    objc::id each = mtl::object_at(all.get(), i);
    if (mtl::has_unified_memory(each) != 0) unified.push_back(objc::retained(each));
  }
  if (unified.empty()) throw error("Metal reports no GPU that shares memory with the host");
  return unified;
}

device_info describe_metal(std::size_t index, objc::id handle) {
  const objc::autorelease_pool scope;
  return {"metal:" + std::to_string(index), objc::text_of(mtl::name(handle)),
          mtl::working_set_size(handle)};
}

}  // namespace

std::vector<listed_device> list_metal() {
  std::vector<listed_device> listed;
  for (const objc::ref& each : unified_metal_devices()) {
    listed.push_back({describe_metal(listed.size(), each.get()), true});
  }
  return listed;
}

device open_metal(std::size_t index) {
  return access::wrap(weak_cache<std::size_t, metal_device>::instance().find_or(index, [&] {
    const objc::ref handle = unified_metal_devices().at(index);
    return std::make_shared<metal_device>(describe_metal(index, handle.get()), handle);
  }));
}

device open_metal_handle(objc::id handle) {
  const std::vector<objc::ref> all = unified_metal_devices();
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (mtl::registry_id(all[i].get()) == mtl::registry_id(handle)) return open_metal(i);
  }
  throw invalid_argument("cannot adopt a Metal GPU that does not share memory with the host");
}

metal_device& metal_device_of(const device& owner) {
  return as_native<metal_device>(owner, "metal");
}

metal_device::metal_device(const device_info& info, objc::ref handle)
    : device_state(backend_kind::metal, info, std::make_shared<ledger>(info.memory_bytes)),
      handle_(std::move(handle)),
      largest_buffer_(round_down(mtl::max_buffer_length(handle_.get()), host_page_bytes())) {
  const objc::autorelease_pool scope;
  placeholder_ = objc::own(mtl::new_buffer(handle_.get(), 4 * kib, mtl::shared_and_tracked));
  if (!placeholder_) throw error("Metal has no memory left");
}

bool metal_device::owns(objc::id object) const {
  const objc::autorelease_pool scope;
  return mtl::registry_id(mtl::device(object)) == mtl::registry_id(handle());
}

// Every buffer is wired while it is in use, so every kind counts against the working set.
memory_traits metal_device::traits(memory kind) {
  if (kind == memory::host) return {.account = host_ledger().get()};
  return {.account = &account(), .largest_allocation = largest_buffer_};
}

std::shared_ptr<stream_state> metal_device::stream_over(objc::ref queue, stream_options options) {
  return std::make_shared<metal_stream>(
      shared_from_this(), std::make_shared<metal_queue>(handle(), std::move(queue), tokens_),
      options);
}

std::shared_ptr<stream_state> metal_device::make_stream(stream_options options) {
  return stream_over(nullptr, options);
}

std::unique_ptr<region> metal_device::allocate(const segment_request& wanted) {
  if (wanted.kind == memory::host) return host_region::make(shared_from_this(), wanted);
  return allocate_metal_buffer(*this, wanted);
}

void metal_device::touch(const std::vector<objc::id>& buffers, bool wait) {
  if (const std::lock_guard lock(touching_mutex_); !touching_queue_) {
    empty_kernel_ = compile_metal_kernel(handle(), "kernel void weir_nothing() {}", "weir_nothing");
    touching_queue_ =
        std::make_shared<metal_queue>(handle(), nullptr, std::make_shared<work_tokens>());
  }
  const metal_queue::ticket touched = touching_queue_->commit([&](objc::id commands) {
    encode_dispatch(commands, empty_kernel_.get(), 1, 1, [&](objc::id encoder) {
      for (objc::id each : buffers) mtl::use_resource(encoder, each, mtl::resource_usage_read);
    });
  });
  if (wait) touching_queue_->wait(touched);
  touching_queue_->report_failure();
}

void metal_device::renew(const std::vector<pager*>& kept) {
  const objc::autorelease_pool scope;
  std::vector<objc::id> without_a_set;
  for (const pager* each : kept) {
    const auto& pages = static_cast<const metal_pager&>(*each);
    if (!pages.renew_set()) without_a_set.push_back(pages.buffer());
  }
  if (!without_a_set.empty()) touch(without_a_set, false);
}

}  // namespace weir::detail
