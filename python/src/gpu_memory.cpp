// One GPU's pool, as PyTorch's allocator needs it.

#include <map>

#include "allocators.hpp"
#include "device/graphs.hpp"
#include "interop/pointer_pool_state.hpp"
#include "layout.hpp"
#include "tensor_client.hpp"
#include "tensor_server.hpp"

namespace weir::python {
namespace {

using namespace detail;

class lane_pool final : public private_pool {
 public:
  [[nodiscard]] const void* key() const override { return owner.state.get(); }

  graph_owner owner{graph_rule::by_stream};
};

struct remembered_block {
  allocation block;
  std::vector<run> places;
  label name;
};

class pool_for_pytorch final : public gpu_memory {
 public:
  pool_for_pytorch(gpu_allocator& all, const gpu_allocator::fronts& own)
      : all_(all), own_(own.lasting), careful_(own.careful) {}

  void* allocate(std::size_t asked_bytes, their_stream on, private_pool* from) override {
    const auto [bytes, alignment] = request_for(asked_bytes, pool_.checks() != nullptr);
    if (from == nullptr) [[likely]]
      return serving(on).allocate(bytes, on.handle, alignment);
    const stream real = access::state(serving(on)).streams.to_use_on(on.handle);
    const auto lane = static_cast<lane_pool*>(from)->owner.state->lane_for(access::state(real));
    return front_.allocate(round_up(bytes, tensor_granule), *lane, alignment);
  }

  void free(void* address, their_stream on) noexcept override {
    serving(on).free(address, on.handle);
  }

  void used_on(void* address, their_stream other, int others_gpu) override {
    const gpu_allocator::fronts& others = all_.at(others_gpu);
    if (others.lasting == own_) return void(serving(other).used_on(address, other.handle));
    const cuda::pointer_pool& theirs = other.is_external ? others.careful : others.lasting;
    front_.foreign->add(cu::as_address(address),
                        access::state(theirs).streams.to_use_on(other.handle));
  }

  totals stats() override {
    const pool_stats now = pool_.stats();
    return {now.held_bytes, now.peak_held_bytes, now.driver_allocations, now.driver_frees,
            now.host_waits};
  }

  void reset_peak() override { pool_.reset_peak_held(); }
  std::size_t room() override { return pool_.usable_bytes(); }
  void set_cap(std::size_t bytes) override { pool_.set_cap(bytes); }

  // A fence that the trim itself made would not be passed when it looks.
  void empty() override {
    pool_.settle_frees(true);
    own_.pool().trim();
  }

  void wait_for_gpu() override { pool_.device().wait_for_all_work(); }

  std::shared_ptr<private_pool> make_private_pool() override {
    return std::make_shared<lane_pool>();
  }

  // What was freed before must be fenced while it can be, or the graph could not have it.
  std::shared_ptr<void> declare_capture() override {
    pool_.settle_frees(false);
    capture_book& captures = pool_.device().captures();
    captures.declare(nullptr, nullptr);
    return {&captures, [](capture_book* book) { book->end(nullptr); }};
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
  }

  std::vector<stretch> layout() override { return stretches_of(pool_.layout()); }

  void watch(bool wanted) override {
    pool_.remove_observer(*log_);
    wanted ? pool_.add_observer(log_) : void(log_->take());
  }

  std::vector<change> take_changes() override { return log_->take(); }

  std::string share(void* address) override { return offer_block(pool_, address); }

  void end_sharing(void* address) noexcept override { withdraw_offer(address); }

  std::shared_ptr<void> open_shared(const std::string& handle) override {
    return open_offered_block(gpu(), handle);
  }

  void admit_peer(int peer) override {
    cu::ordinal its = 0;
    gpu().api().check(gpu().api().cuDeviceGet(&its, peer), "cuDeviceGet");
    gpu().page_users().admit(its);
  }

 private:
  [[nodiscard]] const cuda::pointer_pool& serving(their_stream on) const {
    return on.is_external ? careful_ : own_;
  }

  [[nodiscard]] cuda_device& gpu() const { return static_cast<cuda_device&>(pool_.device()); }

  gpu_allocator& all_;
  cuda::pointer_pool own_;
  cuda::pointer_pool careful_;
  pointer_pool_state& front_ = access::state(own_);
  pool_state& pool_ = front_.state();
  std::shared_ptr<change_log> log_ = std::make_shared<change_log>();
};

}  // namespace

std::unique_ptr<gpu_memory> make_gpu_memory(gpu_allocator& all, const gpu_allocator::fronts& own) {
  return std::make_unique<pool_for_pytorch>(all, own);
}

}  // namespace weir::python
