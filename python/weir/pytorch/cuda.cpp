// PyTorch's whole CUDA allocator, for 2.11 to 2.13.

#include <torch/version.h>

#include "legacy_handles.hpp"
#include "tensors.hpp"

namespace weir::python {
namespace {

using c10::DeviceIndex;
using c10::MempoolId_t;

tensors* all = nullptr;  // they outlive static objects

void release(void* address) {
  all->free(address);
}

DeviceIndex current_gpu() {
  DeviceIndex gpu = 0;
  C10_CUDA_CHECK(c10::cuda::GetDevice(&gpu));
  return gpu;
}

c10::DataPtr owning(void* address, DeviceIndex gpu) {
  return {address, address, release, c10::Device(c10::kCUDA, gpu)};
}

/// The live blocks of a private pool, to which `torch.compile`'s graph trees return.
struct checkpoint final : caching::AllocatorState {
  struct saved {
    void* address;
    tensor_block block;
    std::shared_ptr<void> place;
  };

  MempoolId_t pool;
  std::vector<saved> blocks;
};

/// Where the memory around the address begins, as CUDA knows it, and its size.
std::pair<char*, std::size_t> base_of(void* address, const tensor_block& block) {
  auto* const own = static_cast<char*>(address);
  if (!block.beside) return {own, block.bytes()};
  const auto number = reinterpret_cast<std::uintptr_t>(address);
  const auto [start, segment] = block.beside->segments->around(number);
  return {own - (number - start), segment.bytes};
}

class cuda_allocator final : public caching::CUDAAllocator {
 public:
  std::string name() override { return "weir"; }
  void init(int count) override {
    if (initialized()) return;
    adopt_settings();
    all->first_fractions.resize(count, cuda_settings::per_process_memory_fraction());
    if (c10::utils::check_env("PYTORCH_NO_CUDA_MEMORY_CACHING") == true) enable(false);
    all->gpu_count = static_cast<DeviceIndex>(count);
  }
  bool initialized() override { return all->gpu_count != 0; }
  [[nodiscard]] bool isEnabled() const override { return all->caches; }
  void enable(bool caches) override { all->caches = caches; }

  // Blocks

  c10::DataPtr allocate(std::size_t bytes) override {
    const DeviceIndex gpu = current_gpu();
    return owning(all->allocate(bytes, gpu, named(c10::cuda::getCurrentCUDAStream(gpu))), gpu);
  }
  void* raw_alloc(std::size_t bytes) override { return allocate(bytes).release_context(); }
  void* raw_alloc_with_stream(std::size_t bytes, cudaStream_t on) override {
    const DeviceIndex gpu = current_gpu();
    const their_stream current = named(c10::cuda::getCurrentCUDAStream(gpu));
    return all->allocate(bytes, gpu, current.handle == on ? current : their_stream{on, true});
  }
  void raw_delete(void* address) override { release(address); }
  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return release; }

  void* getBaseAllocation(void* address, std::size_t* bytes) override {
    const auto [start, whole] = base_of(address, all->known(address));
    if (bytes != nullptr) *bytes = whole;
    return start;
  }

  using CUDAAllocator::recordStream;
  void recordStream(const c10::DataPtr& data, c10::cuda::CUDAStream other) override {
    if (data.get() == nullptr || data.get_deleter() != release) return;
    const tensor_block block = all->known(data.get());
    if (block.is_uncached || (block.gpu == other.device_index() && block.on == other.stream()))
      return;
    all->at(block.gpu).home_of(block).used_on(data.get(), named(other), other.device_index());
  }

  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    C10_CUDA_CHECK(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
  }

  // Limits and statistics

  void emptyCache(MempoolId_t pool) override {
    all->for_each_used([&](gpu_state& each) { all->empty(each, pool); });
  }

  double getMemoryFraction(DeviceIndex gpu) override {
    return all->if_used(gpu) != nullptr ? all->at(gpu).fraction.load()
                                        : all->first_fractions.at(gpu);
  }

  void setMemoryFraction(double fraction, DeviceIndex gpu) override {
    TORCH_CHECK(fraction >= 0 && fraction <= 1, "invalid fraction:", fraction,
                ". Please set within [0, 1].");
    tensors::set_fraction(all->at(gpu), fraction);
  }

  void cacheInfo(DeviceIndex gpu, std::size_t* largest) override {
    *largest = std::max(*largest, all->at(gpu).memory.room());
  }

  std::vector<caching::StreamSegmentSize> getExpandableSegmentSizes(DeviceIndex /*gpu*/) override {
    return {};
  }

  caching::DeviceStats getDeviceStats(DeviceIndex gpu) override {
    gpu_state* const state = all->if_used(gpu);
    return state != nullptr ? state->stats() : caching::DeviceStats{};
  }

  void resetAccumulatedStats(DeviceIndex gpu) override {
    if (gpu_state* const state = all->if_used(gpu)) state->reset_sums();
  }

  void resetPeakStats(DeviceIndex gpu) override {
    if (gpu_state* const state = all->if_used(gpu)) state->reset_peaks();
  }

  // History

  caching::SnapshotInfo snapshot(MempoolId_t pool, bool with_traces) override {
    caching::SnapshotInfo made{};
    made.device_traces.resize(all->gpu_count);
    made.config_metadata.expandable_segments = !initialized() || pages_are_wanted();
    made.config_metadata.max_split_size = SIZE_MAX;
    // Libraries set the text again, so another figure tells `weir explain` whose snapshot it is.
    made.config_metadata.last_allocator_settings = allocator_settings::last_allocator_settings();
    made.config_metadata.garbage_collection_threshold = -1;
    all->for_each_used([&](gpu_state& each) {
      std::ranges::move(each.segments(true), std::back_inserter(made.segments));
      if (all->events.is_wanted()) all->events.add_changes(each.index, each.memory, nullptr);
      // Whoever lists a pool's segments may register them, or free the empty ones as vLLM does.
      for (const auto& [id, its] : each.pools.all()) {
        if (id == pool && its.source && its.beside) its.beside->blocks->stop_lending();
      }
    });
    if (pool != no_private_pool)
      std::erase_if(made.segments,
                    [&](const auto& each) { return each.owner_private_pool_id != pool; });
    if (with_traces) all->events.copy_into(made);
    return made;
  }

  bool isHistoryEnabled() override { return all->events.is_recording(); }

  void recordHistory(bool enabled, caching::CreateContextFn gather, std::size_t most_entries,
                     caching::RecordContext when, bool clears,
                     const std::vector<std::string>& skipped) override {
    all->events.set(enabled, gather, most_entries, when, clears, skipped);
    watch_as_wanted();
  }

  void attachAllocatorTraceTracker(caching::AllocatorTraceTracker tracker) override {
    all->events.add_tracker(std::move(tracker));
    watch_as_wanted();
  }

  void attachOutOfMemoryObserver(caching::OutOfMemoryObserver observer) override {
    all->add_observer(std::move(observer));
  }

  void recordAnnotation(const std::vector<std::pair<std::string, std::string>>& notes) override {
    if (all->events.is_recording()) all->events.annotate(current_gpu(), notes);
  }
  void pushCompileContext(std::string& name) override { history::compiling().push_back(name); }
  void popCompileContext() override {
    if (!history::compiling().empty()) history::compiling().pop_back();
  }
  void setUserMetadata(const std::string& text) override { history::metadata() = text; }
  std::string getUserMetadata() override { return history::metadata(); }

#if TORCH_VERSION_MINOR >= 12
  /// Only a setting of PyTorch's own allocator rejects requests, so this has nothing to tell.
  void attachOomRejectionObserver(caching::OomRejectionObserver /*observer*/) override {}

  stack getContextForPointer(const void* address) override {
    return all->book.find(const_cast<void*>(address)).value_or(tensor_block{}).where;
  }
#endif

  // Private pools

  void createOrIncrefPool(DeviceIndex gpu, MempoolId_t pool,
                          std::shared_ptr<CUDAAllocator> source) override {
    all->at(gpu).pools.add_user(pool, std::move(source));
  }
  void beginAllocateToPool(DeviceIndex gpu, MempoolId_t pool,
                           std::function<bool(cudaStream_t)> filter) override {
    all->at(gpu).pools.begin(pool, std::move(filter));
  }
  void endAllocateToPool(DeviceIndex gpu, MempoolId_t pool) override {
    all->at(gpu).pools.end(pool);
  }
  void releasePool(DeviceIndex gpu, MempoolId_t pool) override {
    all->at(gpu).pools.with(pool, [](named_pool& its) { --its.users; });
  }
  int getPoolUseCount(DeviceIndex gpu, MempoolId_t pool) override {
    return all->at(gpu).pools.with(pool, [](named_pool& its) { return its.users; });
  }
  void setUseOnOOM(DeviceIndex gpu, MempoolId_t pool, bool lends) override {
    all->at(gpu).pools.with(pool, [&](named_pool& its) { its.lends = lends; });
  }
  void setNoSplit(DeviceIndex gpu, MempoolId_t pool) override {
    all->at(gpu).pools.with(pool, [](named_pool& its) { its.one_block_each = true; });
  }

  bool checkPoolLiveAllocations(DeviceIndex gpu, MempoolId_t pool,
                                const std::unordered_set<void*>& expected) override {
    const std::map<void*, tensor_block> live = all->book.list(gpu, pool);
    return live.size() == expected.size() &&
           std::ranges::all_of(expected, [&](void* each) { return live.contains(each); });
  }

  std::shared_ptr<caching::AllocatorState> getCheckpointState(DeviceIndex gpu,
                                                              MempoolId_t pool) override {
    TORCH_CHECK(getPoolUseCount(gpu, pool) != 0, "Not expected to checkpoint freeable graph");
    auto made = std::make_shared<checkpoint>();
    made->pool = pool;
    for (const auto& [address, block] : all->book.list(gpu, pool))
      made->blocks.push_back({address, block, all->at(gpu).home_of(block).remember(address)});
    return made;
  }

  caching::CheckpointDelta setCheckpointPoolState(
      DeviceIndex gpu, std::shared_ptr<caching::AllocatorState> given) override {
    const auto& wanted = dynamic_cast<const checkpoint&>(*given);
    TORCH_CHECK(getPoolUseCount(gpu, wanted.pool) != 0,
                "Not expected to checkpoint freeable graph");
    caching::CheckpointDelta delta;
    for (const auto& [address, block] : all->book.list(gpu, wanted.pool)) {
      release(address);
      delta.ptrs_freed.push_back(address);
    }
    for (const auto& [address, block, place] : wanted.blocks) {
      all->at(gpu).home_of(block).retake(place.get());
      all->enter(all->at(gpu), address, block);
      delta.dataptrs_allocd.push_back(owning(address, gpu));
    }
    return delta;
  }

  // Other processes and GPUs

  caching::ShareableHandle shareIpcHandle(void* address) override {
    tensor_block block = all->known(address);
    if (block.beside || block.is_uncached) {
      char* const start = base_of(address, block).first;
      return {static_cast<char*>(address) - start, legacy_handle_of(start)};
    }
    TORCH_CHECK(!is_spilled(address, block.gpu),
                "weir: this tensor has spilled to the host, and cannot be sent as a CUDA tensor. "
                "Send its .cpu(), or make it before the card is full");
    block.is_sent = true;
    all->book.set(address, block);
    return {0, all->at(block.gpu).memory.share(address)};
  }

  std::shared_ptr<void> getIpcDevPtr(std::string handle) override {
    if (is_a_legacy_handle(handle)) return open_legacy_handle(handle, current_gpu());
    return all->at(current_gpu()).memory.open_shared(handle);
  }

  void enablePeerAccess(DeviceIndex gpu, DeviceIndex other) override {
    all->at(other).memory.admit_peer(gpu);
    // That is for pages, and this for all other memory.
    const c10::cuda::CUDAGuard current(gpu);
    const cudaError_t status = cudaDeviceEnablePeerAccess(other, 0);
    if (status == cudaErrorPeerAccessAlreadyEnabled) return void(cudaGetLastError());
    C10_CUDA_CHECK(status);
  }

  cudaError_t memcpyAsync(void* to, int to_gpu, const void* from, int from_gpu, std::size_t bytes,
                          cudaStream_t on, bool are_peers) override {
    if (are_peers || to_gpu == from_gpu || is_spilled(to, to_gpu) || is_spilled(from, from_gpu))
      return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, on);
    return cudaMemcpyPeerAsync(to, to_gpu, from, from_gpu, bytes, on);
  }

 private:
  static bool is_spilled(const void* address, int gpu) {
    gpu_state* const state = all->if_used(static_cast<DeviceIndex>(gpu));
    return state != nullptr && state->memory.is_spilled(address);
  }

  static void watch_as_wanted() {
    all->for_each_used([](gpu_state& each) { each.memory.watch(all->events.is_wanted()); });
  }
};

}  // namespace
}  // namespace weir::python

using namespace weir::python;

#pragma GCC visibility push(default)
extern "C" {

/// Gives the reason if it cannot, and otherwise null.
const char* weir_install(bridge* library) try {
  caching::CUDAAllocator& theirs = *caching::get();
  // PyTorch checks a `backend` among the settings against the allocator's name when it first reads
  // them.
  for (const char* name : {"PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"}) {
    if (c10::utils::get_env(name).value_or("").find("backend") != std::string::npos)
      cuda_settings::instance(), allocator_settings::instance();
  }
  all = new tensors(*library);
  auto* const installed = new cuda_allocator;
  if (theirs.initialized()) {
    const DeviceIndex count = c10::cuda::device_count();
    for (DeviceIndex gpu = 0; gpu < count && theirs.name() == "native"; ++gpu)
      all->first_fractions.push_back(theirs.getMemoryFraction(gpu));
    installed->init(count);
    installed->enable(theirs.isEnabled());
  }
  caching::allocator.store(installed);
  c10::SetAllocator(c10::kCUDA, installed, 1);
  return nullptr;
} catch (const std::exception& failure) {
  static std::string reason;
  return (reason = failure.what()).c_str();
}

void* weir_room_on_the_card(std::size_t bytes, DeviceIndex gpu) {
  return all->try_on_the_card(bytes, all->at(gpu));
}

void weir_note_label(const char* whole) {
  all->labels.note(whole);
}

// PyTorch keeps the memory of a deleted graph until it is needed, and a wake must not bring it
// back. Nor may a capture that has failed stand in the way of a sleep.
void weir_end_unused_pools() try {
  all->for_each_used([](gpu_state& each) { each.pools.end_unused(); });
} catch (const std::exception&) {
  // They stay, and wake with the rest.
}
}
#pragma GCC visibility pop
