#include "interop/cuda_streams.hpp"

#include "backends/cuda/api.hpp"
#include "device/access.hpp"

namespace weir::detail {

/// Nothing during a capture, which the question could spoil.
std::optional<unsigned long long> adopted_cuda_streams::id_of(CUstream_st* handle) const {
  const in_context scope(cuda::context(owner_));
  int capture = cu::not_capturing;
  cuda_check(cuda_api().cuStreamIsCapturing(handle, &capture), "cuStreamIsCapturing");
  if (capture != cu::not_capturing) return std::nullopt;
  unsigned long long id = 0;
  cuda_check(cuda_api().cuStreamGetId(handle, &id), "cuStreamGetId");
  return id;
}

stream adopted_cuda_streams::at(CUstream_st* handle) {
  if (handle == nullptr) handle = cu::legacy_stream();
  const bool per_thread = handle == cu::per_thread_stream();
  // A destroyed stream's work may still run when its handle is given to a new one, which must not
  // inherit its frees. The same goes for a thread that has ended.
  const bool may_be_new = per_thread || (options_.eager_fences && handle != cu::legacy_stream());
  const auto id = may_be_new ? id_of(handle) : std::nullopt;
  const std::pair key{handle, per_thread ? std::this_thread::get_id() : std::thread::id()};

  const std::lock_guard lock(mutex_);
  if (known_.size() >= sweep_at_) sweep();
  auto found = known_.find(key);
  if (found == known_.end() || (id && id != found->second.id)) {
    const known_stream adopted{id, cuda::adopt_stream(owner_, handle, options_)};
    found = known_.insert_or_assign(key, adopted).first;
  }
  found->second.named_since_sweep = true;
  return found->second.adopted;
}

void adopted_cuda_streams::sweep() {
  constexpr std::size_t least_between_sweeps = 64;
  for (auto each = known_.begin(); each != known_.end();) {
    // A free during a capture gets its fence only when the stream is next named.
    const stream_state& state = access::state(each->second.adopted);
    const bool goes = !std::exchange(each->second.named_since_sweep, false) && state.eager() &&
                      state.owes_no_fence();
    each = goes ? known_.erase(each) : std::next(each);
  }
  sweep_at_ = known_.size() + std::max(least_between_sweeps, known_.size() / 2);
}

std::optional<stream> adopted_cuda_streams::if_foreign(CUstream_st* handle) const {
  if (cu::as_address(handle) <= cu::as_address(cu::per_thread_stream())) return std::nullopt;
  const in_context scope(cuda::context(owner_));
  cu::context its = nullptr;
  cuda_check(cuda_api().cuStreamGetCtx(handle, &its), "cuStreamGetCtx");
  if (its == cuda::context(owner_)) return std::nullopt;
  return cuda::adopt_stream(cuda::adopt_context(its), handle);
}

}  // namespace weir::detail
