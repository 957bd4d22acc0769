#include "interop/cuda_streams.hpp"

#include <mutex>

#include "backends/cuda/native.hpp"
#include "device/access.hpp"
#include "device/graphs.hpp"

namespace weir::detail {
namespace {

/// Each of them is kept, and polled by itself.
constexpr epoch most_doubted_fences = 4096;

cuda_stream& state_of(const stream& adopted) {
  return static_cast<cuda_stream&>(access::state(adopted));
}

}  // namespace

// HIP's table has no `cuStreamQuery`, since there the question itself would order the streams.
adopted_cuda_streams::adopted_cuda_streams(const device& owner, stream_options options,
                                           cuda_stream::adopter as)
    : owner_(owner), device_(cuda_device_of(owner, backend_of(owner))), options_(options), as_(as) {
  if (!options.eager_fences || device_.api().cuStreamQuery == nullptr) return;
  unfenced_legacy_ = access::wrap(cuda_stream::adopt(
      device_.self(), nullptr, options, cuda_stream::adopter::pointer_pool_without_fences));
}

std::shared_ptr<stream_state> adopted_cuda_streams::to_allocate_on(CUstream_st* handle) {
  use_driver(device_.backend());
  if (unfenced(handle) != nullptr) return access::shared_state(*unfenced_legacy_);
  const stream known = at(handle);
  if (const auto lane = is_never_captured(handle) ? nullptr : state_of(known).lane())
    return {std::make_shared<stream>(known), lane.get()};
  const stream current = verified(known, handle);
  cuda_stream& state = state_of(current);
  if (state.eager() && !state.owes_no_fence() && !state.is_captured()) state.make_owed_fence();
  if (state.is_fleeting() && !state.is_captured()) {
    state.fence_now();
    settle_retired();
  }
  return access::shared_state(current);
}

stream adopted_cuda_streams::to_use_on(CUstream_st* handle) {
  const stream known = at(handle);
  const cuda_stream& state = state_of(known);
  return state.may_be_replaced() && !state.driver_is_capturing() ? verified(known, handle) : known;
}

stream adopted_cuda_streams::to_free_on(CUstream_st* handle) {
  const stream known = at(handle);
  return state_of(known).doubted_fences() < most_doubted_fences ? known : to_use_on(handle);
}

stream adopted_cuda_streams::verified(const stream& known, CUstream_st* handle) {
  cuda_stream& state = state_of(known);
  return !state.may_be_replaced() || state.is_still_the_same() ? known : at(handle, &state);
}

stream adopted_cuda_streams::at(CUstream_st* handle, const stream_state* replaced) {
  use_driver(device_.backend());
  handle = named(handle);
  const std::pair key{handle, handle == cu::per_thread_stream() ? thread_number() : 0};

  const std::lock_guard lock(mutex_);
  if (known_.size() >= sweep_at_) sweep();
  auto found = known_.find(key);
  if (found == known_.end() || found->second.state == replaced) {
    const stream adopted = access::wrap(cuda_stream::adopt(device_.self(), handle, options_, as_));
    if (found != known_.end()) retire(found->second.adopted);
    found = known_.insert_or_assign(key, known_stream{handle, adopted, &state_of(adopted)}).first;
  }
  known_stream& known = found->second;
  known.named_since_sweep = true;
  if (!options_.eager_fences && !known.state->eager())
    recent_[place_of(handle)].store(&known, std::memory_order_release);
  return known.adopted;
}

void adopted_cuda_streams::sweep() {
  constexpr std::size_t least_between_sweeps = 64;
  for (auto each = known_.begin(); each != known_.end();) {
    // A free during a capture gets its fence only when the stream is next named.
    const cuda_stream& state = *each->second.state;
    const bool goes = !std::exchange(each->second.named_since_sweep, false) &&
                      (state.is_fleeting() || (state.eager() && state.owes_no_fence()));
    if (goes) retire(each->second.adopted);
    each = goes ? known_.erase(each) : std::next(each);
  }
  sweep_at_ = known_.size() + std::max(least_between_sweeps, known_.size() / 2);
}

void adopted_cuda_streams::retire(const stream& unnamed) {
  if (state_of(unnamed).is_fleeting()) retired_.push_back(unnamed);
}

/// Nothing else would fence a fleeting stream's last frees below the limit, and they would pile up.
/// One wait serves many such streams.
void adopted_cuda_streams::settle_retired() {
  constexpr std::size_t most_retired = 32;
  std::unique_lock lock(mutex_);
  if (retired_.size() < most_retired || device_.capturing()) return;
  const std::vector<stream> all = std::exchange(retired_, {});
  lock.unlock();
  for (const stream& each : all) state_of(each).seal();
}

std::optional<stream> adopted_cuda_streams::if_foreign(CUstream_st* handle) const {
  if (cu::as_address(handle) <= cu::as_address(cu::per_thread_stream())) return std::nullopt;
  const in_context scope(device_.context());
  auto* const its = scope.api().context_of(handle);
  if (its == device_.context().handle()) return std::nullopt;
  return cu::adopt_stream(device_.backend(), adopt_cuda_context({its, scope.api()}), handle,
                          {.eager_fences = true});
}

}  // namespace weir::detail
