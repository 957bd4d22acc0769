#include <optional>

#include <weir/frame_arena.hpp>

#include "device/access.hpp"
#include "memory/pool/pool_state.hpp"
#include "memory/scratch/arena_offsets.hpp"
#include "memory/scratch/arena_order.hpp"

namespace weir {
namespace detail {

class arena_state {
 public:
  /// For measuring.
  explicit arena_state(const pool_state& from) : offsets(max_bytes, from.block_alignment()) {}

  arena_state(pool& from, std::size_t bytes, const stream& on)
      : offsets(padded(from, bytes), access::state(from).block_alignment()),
        order(std::in_place, on, access::state(from).kind() != memory::device),
        block_(from.allocate(padded(from, bytes), on, frame_arena::largest_alignment)) {}

  ~arena_state() {
    overlays_.clear();
    if (order) order->give_back(block_);
  }

  /// Makes the memory ready first, so that a failure leaves the offsets alone.
  template <class Place>
  span bind(std::size_t bytes, Place place) {
    if (order && bytes != 0) order->before_reuse();
    const arena_offsets::block placed = place();
    if (!order || bytes == 0) return {};
    return access::block_in(layer(placed.layer),
                            access::allocation_of(block_).offset + placed.offset, bytes);
  }

  void note_free(bool any) {
    if (any && order) order->note_free();
  }

  void note_use() {
    if (const pool_state* from = access::allocation_of(block_).pool) from->residents().note_use();
  }

  arena_offsets offsets;
  std::optional<arena_order> order;

 private:
  static std::size_t padded(const pool& from, std::size_t bytes) {
    return bytes > max_bytes ? bytes : round_up(bytes, access::state(from).block_alignment());
  }

  region* layer(std::size_t index) {
    region* const base = access::allocation_of(block_).base;
    while (overlays_.size() < index) overlays_.push_back(base->make_overlay());
    return index != 0 && overlays_[index - 1] ? overlays_[index - 1].get() : base;
  }

  buffer block_;
  std::vector<std::unique_ptr<region>> overlays_;
};

}  // namespace detail

std::size_t frame_arena::measure(const pool& from,
                                 const std::function<void(frame_arena&)>& layout) {
  frame_arena unbound(std::make_unique<detail::arena_state>(detail::access::state(from)));
  layout(unbound);
  return unbound.state_->offsets.needed_bytes();
}

frame_arena::frame_arena(pool& from, std::size_t bytes, const stream& on)
    : state_(std::make_unique<detail::arena_state>(from, bytes, on)) {}

frame_arena::frame_arena(std::unique_ptr<detail::arena_state> state) noexcept
    : state_(std::move(state)) {}

frame_arena::frame_arena(frame_arena&& other) noexcept = default;
frame_arena& frame_arena::operator=(frame_arena&& other) noexcept = default;
frame_arena::~frame_arena() = default;

void frame_arena::used_on(const stream& other) {
  if (state_->order) state_->order->add(detail::access::state(other));
}

span frame_arena::allocate(std::string_view name, std::size_t bytes, std::size_t alignment) {
  return state_->bind(bytes, [&] { return state_->offsets.allocate(name, bytes, alignment); });
}

span frame_arena::permanent(std::string_view name, std::size_t bytes, std::size_t alignment) {
  return state_->bind(bytes, [&] { return state_->offsets.permanent(name, bytes, alignment); });
}

void frame_arena::push(std::string_view tag) {
  state_->offsets.push(tag);
}

void frame_arena::pop(std::string_view tag) {
  state_->note_free(state_->offsets.pop(tag));
}

void frame_arena::reset() {
  state_->note_free(state_->offsets.reset());
  state_->note_use();
}

arena_stats frame_arena::stats() const {
  return state_->offsets.stats();
}

frame_arena::open_group::open_group(detail::arena_state& state) : state_(state) {
  state_.offsets.begin_group();
}

frame_arena::open_group::~open_group() {
  state_.offsets.end_group();
}

void frame_arena::open_group::next_member() const {
  state_.offsets.next_member();
}

}  // namespace weir
