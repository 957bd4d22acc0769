// The public handles: each checks its arguments and passes the call to the back end.

#include <string>

#include "core/sizes.hpp"
#include "device/access.hpp"
#include "device/graphs.hpp"
#include "device/operands.hpp"
#include "device/order_book.hpp"
#include "device/span_claims.hpp"

namespace weir {
namespace detail {

void refuse_device(const char* what, const device_state& actual, const device_state& expected) {
  const std::string& name = actual.info().name;
  throw invalid_argument(std::string(what) + " belongs to " + name + ", but is used on " +
                         (name == expected.info().name ? "another " : "") + expected.info().name);
}

location locate_on(const stream_state& on, const span& memory, std::size_t bytes) {
  use_driver(on.device().backend());
  const location place = access::locate(memory.subspan(0, bytes));
  if (place.base != nullptr && &place.base->device() != &on.device()) {
    refuse_device("the memory", place.base->device(), on.device());
  }
  note_touch(on, place);
  return place;
}

}  // namespace detail

span span::subspan(std::size_t offset_bytes, std::size_t size_bytes) const {
  if (offset_bytes > size_ || size_bytes > size_ - offset_bytes) {
    throw invalid_argument(std::to_string(size_bytes) + " bytes at offset " +
                           std::to_string(offset_bytes) + " do not fit in a span of " +
                           std::to_string(size_) + " bytes");
  }
  span part = *this;
  part.offset_ += offset_bytes;
  part.size_ = size_bytes;
  return part;
}

void* span::host_pointer() const noexcept {
  return base_ != nullptr && base_->host() != nullptr ? base_->host() + offset_ : nullptr;
}

void* span::checked_host_pointer(std::size_t alignment) const {
  if (empty()) return nullptr;
  void* const first = host_pointer();
  if (first == nullptr) {
    throw invalid_argument("the host cannot address this memory of " + base_->device().info().name);
  }
  if (reinterpret_cast<std::uintptr_t>(first) % alignment != 0) {
    throw invalid_argument("the span is not aligned to " + std::to_string(alignment) + " bytes");
  }
  return first;
}

bool event::done() const {
  if (!source_) return true;
  if (!source_->has_passed(epoch_)) return false;
  detail::note_wait(nullptr, source_->as_stream(), epoch_);
  return true;
}

void event::synchronize() const {
  if (!source_) return;
  source_->wait_on_host(epoch_);
}

void stream::upload_bytes(span to, const void* from, std::size_t bytes) const {
  const detail::location place = detail::locate_on(*state_, to, bytes);
  if (bytes != 0) state_->upload(place, from);
  detail::end_claim(to);
}

void stream::download_bytes(void* to, std::size_t bytes, span from) const {
  const detail::location place = detail::locate_on(*state_, from, bytes);
  if (bytes != 0) state_->download(to, place);
  detail::end_claim(from);
}

void stream::copy(span to, span from) const {
  const detail::device_state& own = state_->device();
  detail::use_driver(own.backend());
  const detail::location target = detail::access::locate(to.subspan(0, from.size()));
  const detail::location source = detail::access::locate(from);
  for (const detail::region* each : {target.base, source.base}) {
    if (each != nullptr && !own.reaches(each->device()))
      detail::refuse_device("the memory", each->device(), own);
  }
  detail::check_apart({"the target", target}, {"the source", source});
  detail::note_touch(*state_, target);
  detail::note_touch(*state_, source);
  if (!from.empty()) state_->copy(target, source);
  detail::end_claim(to);
  detail::end_claim(from);
}

void stream::fill(span to, std::uint8_t value) const {
  const detail::location place = detail::locate_on(*state_, to, to.size());
  if (!to.empty()) state_->fill(place, value);
  detail::end_claim(to);
}

event stream::record() const {
  if (const auto lane = state_->lane()) return detail::record_in_capture(*state_, lane);
  return detail::access::event_at(state_->shared_from_this(), state_->seal());
}

void stream::wait(const event& point) const {
  if (!point.source_) return;
  point.source_->hold_back(*state_, point.epoch_);
}

void stream::synchronize() const {
  detail::end_all_claims();
  state_->synchronize();
}

const device_info& device::info() const noexcept {
  return state_->info();
}

stream device::make_stream(stream_options options) const {
  detail::use_driver(state_->backend());
  return detail::access::wrap(state_->make_stream(options));
}

memory_usage device::usage() const {
  state_->reconcile();
  return state_->account().usage();
}

void device::set_headroom(std::size_t bytes) const {
  if (const std::size_t capacity = state_->account().capacity(); bytes > capacity) {
    throw invalid_argument("a headroom of " + detail::format_bytes(bytes) + " is more than the " +
                           detail::format_bytes(capacity) + " of " + info().name);
  }
  state_->account().set_headroom(bytes);
}

}  // namespace weir
