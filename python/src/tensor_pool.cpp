// One pool, as PyTorch's allocator needs it.

#include "tensor_pool.hpp"

#include "interop/pointer_pool_state.hpp"
#include "layout.hpp"

namespace weir::python {
namespace {

using namespace detail;

struct remembered_block {
  allocation block;
  std::vector<run> places;
  label name;
};

class pool_of_tensors final : public tensor_pool {
 public:
  pool_of_tensors(gpu_allocator& all, pool_fronts own, tensor_tally& tally, bool is_main)
      : all_(all),
        own_(std::move(own)),
        tally_(tally),
        under_the_lock_(is_main && front_.placer() == nullptr ? &tally : nullptr) {}

  void* allocate(std::size_t asked_bytes, their_stream on, private_pool* from) override {
    cuda_stream* const known = front_.streams.lasting(on.handle);
    if (known != nullptr && from == nullptr && front_.streams.is_never_captured(on.handle))
        [[likely]]
      return take(asked_bytes, *known);
    if (from == nullptr) return take(asked_bytes, *to_allocate_on(on));
    const stream real = access::state(own_.serving(on)).streams.to_use_on(on.handle);
    return take(asked_bytes,
                *static_cast<lane_pool*>(from)->owner.state->lane_for(access::state(real)));
  }

  void* try_on_the_card(std::size_t asked_bytes, their_stream on) override {
    const auto known = to_allocate_on(on);
    const auto [used_bytes, most_bytes] = pool_.occupied();
    if (used_bytes + asked_bytes > most_bytes) return nullptr;
    const std::uintptr_t address = pool_.try_allocate_address(asked_bytes, *known, tensor_granule);
    if (address != 0) tally_.add_from_outside(asked_bytes);
    return cu::as_pointer(address);
  }

  bool free(void* address) noexcept override {
    const std::uintptr_t number = cu::as_address(address);
    if (front_.foreign->any() || under_the_lock_ == nullptr) [[unlikely]]
      return free_with_care(number);
    return pool_.free_address(number, nullptr, under_the_lock_);
  }

  void used_on(void* address, their_stream other, int others_gpu) override {
    const cuda::pointer_pool& theirs = all_.at(others_gpu).serving(other);
    if (&access::state(theirs).state().device() == &pool_.device())
      return void(own_.serving(other).used_on(address, other.handle));
    front_.foreign->add(cu::as_address(address),
                        access::state(theirs).streams.to_use_on(other.handle));
  }

  std::optional<live_block> find(void* address) override {
    pool_state& side = front_.side_of(cu::as_address(address));
    const allocation block = side.at_address(cu::as_address(address));
    stream_state* const home = side.home_of_address(cu::as_address(address));
    if (home == nullptr) return std::nullopt;
    CUstream_st* const on =
        home->as_lane() != nullptr ? nullptr : static_cast<cuda_stream*>(home)->handle();
    return live_block{address, block.size, on != cu::legacy_stream() ? on : nullptr};
  }

  std::vector<live_block> list() override {
    std::vector<live_block> all;
    for (pool_state* side : front_.sides()) {
      for (const std::uintptr_t each : side->addresses()) {
        if (const auto found = find(cu::as_pointer(each))) all.push_back(*found);
      }
    }
    return all;
  }

  std::size_t held_bytes() override { return pool_.stats().held_bytes; }
  std::size_t bytes_of_private_pools() override { return pool_.stats().graph_bytes; }

  void stop_lending() override { pool_.stop_lending(); }

  // A fence that the trim itself made would not be passed when it looks.
  void empty(std::optional<std::size_t> bytes) override {
    pool_.settle_frees(true);
    // What is pinned for spilling stays: scripts call this in every step, for the card's sake.
    bytes                        ? pool_.give_back(*bytes)
    : front_.placer() != nullptr ? pool_.trim()
                                 : own_.lasting.pool().trim();
  }

  std::shared_ptr<void> remember(void* address) override {
    const allocation block = pool_.at_address(cu::as_address(address));
    return std::make_shared<remembered_block>(
        remembered_block{block, pool_.place_of(block), pool_.label_of(block)});
  }

  void retake(const void* remembered) override {
    const auto& [block, places, name] = *static_cast<const remembered_block*>(remembered);
    const as_labelled named(name);
    pool_.retake_address(block, places);
    tally_.add_from_outside(block.size);
  }

  std::vector<stretch> layout() override {
    std::vector<stretch> all;
    for (pool_state* side : front_.sides())
      std::ranges::copy(stretches_of(side->layout()), std::back_inserter(all));
    return all;
  }

 private:
  /// A checked pool fills a block on its stream when it is freed.
  std::shared_ptr<stream_state> to_allocate_on(their_stream on) {
    const bool may_be_gone_first = on.is_external && pool_.checks() == nullptr;
    return (may_be_gone_first ? external_ : access::state(own_.serving(on)).streams)
        .to_allocate_on(on.handle);
  }

  void* take(std::size_t asked_bytes, stream_state& on) {
    void* const address = front_.allocate(asked_bytes, on, tensor_granule, under_the_lock_);
    if (under_the_lock_ == nullptr) tally_.add_from_outside(asked_bytes);
    return address;
  }

  WEIR_NOINLINE bool free_with_care(std::uintptr_t address) noexcept {
    pool_state& side = front_.side_to_free(address);
    const allocation block = side.at_address(address);
    if (block.pool == nullptr) return false;
    tally_.remove_from_outside(block.size);
    try {
      if (!front_.is_gone()) front_.foreign->end_uses(side, address);
      side.free_address(address, nullptr);
    } catch (const std::exception& failure) {
      // Nobody can tell when the other GPU's use ends, and so the block stays taken.
      detail::log_fault("a tensor could not be freed: ", failure.what());
    }
    return true;
  }

  gpu_allocator& all_;
  pool_fronts own_;
  pointer_pool_state& front_ = access::state(own_.lasting);
  pool_state& pool_ = front_.state();
  adopted_cuda_streams external_{
      own_.owner, {.eager_fences = true}, cuda_stream::adopter::pointer_pool_of_fleeting_streams};
  tensor_tally& tally_;
  address_tally* under_the_lock_;
};

}  // namespace

std::shared_ptr<tensor_pool> make_tensor_pool(gpu_allocator& all, const pool_fronts& own,
                                              tensor_tally& tally, bool is_main) {
  return std::make_shared<pool_of_tensors>(all, own, tally, is_main);
}

}  // namespace weir::python
