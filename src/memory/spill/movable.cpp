// One spillable buffer: who uses it, and how it moves without losing a byte.

#include "memory/spill/movable.hpp"

#include <algorithm>

#include "device/access.hpp"
#include "device/graphs.hpp"
#include "memory/pool/pool_state.hpp"

namespace weir {
namespace detail {
namespace {

std::atomic<std::uint64_t> next_buffer_id{1};

void add_use(buffer& block, stream_state& user) {
  const allocation& held = access::allocation_of(block);
  held.pool->used_on(held, user);
}

}  // namespace

movable::movable(buffer block, place where, const planned_buffer& plan, stream_state& home,
                 std::shared_ptr<spill_placer> placer)
    : id_(next_buffer_id++),
      plan_(plan),
      placer_(std::move(placer)),
      block_(std::move(block)),
      where_(where),
      users_(home) {
  if (auto view = access::allocation_of(block_).base->make_view())
    views_.push_back(std::move(view));
}

/// A span that is taken while one of its streams is captured may go into that graph.
void movable::note_captures() const {
  for (const auto& user : users_) {
    if (!user.stream->guarded() || user.stream->closed()) continue;
    const std::shared_ptr<graph_lane> lane = user.stream->lane();
    if (!lane || std::ranges::count(graphs_, lane->graph()) != 0) continue;
    std::erase_if(graphs_, [](const auto& each) { return each->has_ended(); });
    graphs_.push_back(lane->graph());
  }
}

bool movable::is_held() const {
  return locks_ != 0 || claims_.has_another_threads(whole()) ||
         !std::ranges::all_of(graphs_, [](const auto& each) { return each->has_ended(); });
}

span movable::whole() const {
  return views_.empty() ? block_ : access::through(views_.back().get(), block_);
}

span movable::bytes() const {
  const std::lock_guard lock(mutex_);
  try {
    note_captures();
    if (locks_ == 0) claims_.add(whole());
  } catch (const std::exception&) {
    ++locks_;  // nobody can tell who has its address, so it stays for good
  }
  return whole();
}

movable::sighting movable::look() const {
  const std::lock_guard lock(mutex_);
  return {where_, !plan_.device_only && !is_held() && block_.size() != 0,
          access::allocation_of(block_), plan_};
}

void movable::set_priority(int priority) {
  const std::lock_guard lock(mutex_);
  plan_.priority = priority;
}

void movable::add_lock(int change) {
  const std::lock_guard lock(mutex_);
  locks_ = std::max(locks_ + change, 0);
}

void movable::used_on(const stream& other) {
  const std::lock_guard lock(mutex_);
  note_user(access::state(other));
}

void movable::note_user(stream_state& user) {
  add_use(block_, user);
  users_.add(user);
}

void movable::free(const stream* last_user) noexcept {
  const std::lock_guard lock(mutex_);
  if (placer_) placer_->end(id_);
  last_user != nullptr ? block_.reset(*last_user) : block_.reset();
}

bool movable::move_into(buffer target, const stream& on) {
  stream_state& mover = access::state(on);
  const std::lock_guard lock(mutex_);
  if (is_held() || block_.size() == 0) return false;

  note_user(mover);
  for (const auto& user : users_) {
    if (user.stream->takes_work()) add_use(target, *user.stream);
  }
  auto view = access::allocation_of(target).base->make_view();
  if (view) views_.reserve(views_.size() + 1);
  copy_between_waits(target, mover);

  // Nothing fails from here on.
  users_.drop_if([](const auto& user) { return !user.stream->takes_work(); });
  if (view) {
    views_.back()->go_stale();
    views_.push_back(std::move(view));
  }
  block_.reset(on);
  block_ = std::move(target);
  claims_ = {};
  where_ = where_ == place::device ? place::host : place::device;
  if (placer_) placer_->note_move(id_, where_ == place::host);
  ++generation_;
  return true;
}

void movable::copy_between_waits(span target, stream_state& on) {
  if (users_.size() != 1) {
    users_.end_uses();
    users_.fence();
    users_.hold_back(on);
  }
  on.relocate(access::locate(target), access::locate(block_));
  try {
    hold_users_behind(on);
  } catch (const error&) {
    // The buffer stays, and its streams go on to write what the abandoned copy still reads.
    on.wait_on_host(on.fence());
    throw;
  }
}

void movable::hold_users_behind(stream_state& on) {
  if (users_.size() == 1) return;
  const epoch copied = on.fence();
  for (const auto& user : users_) user.stream->wait_for(on, copied);
}

}  // namespace detail

spillable_buffer& spillable_buffer::operator=(spillable_buffer&& other) noexcept {
  if (this != &other) {
    reset();
    state_ = std::move(other.state_);
  }
  return *this;
}

spillable_buffer::operator span() const noexcept {
  return state_ ? state_->bytes() : span();
}

std::size_t spillable_buffer::size() const noexcept {
  return state_ ? state_->size() : 0;
}

place spillable_buffer::where() const noexcept {
  return state_ ? state_->look().where : place::device;
}

std::uint64_t spillable_buffer::generation() const noexcept {
  return state_ ? state_->generation() : 0;
}

std::uint64_t spillable_buffer::id() const noexcept {
  return state_ ? state_->id() : 0;
}

void spillable_buffer::set_priority(int priority) noexcept {
  if (state_) state_->set_priority(priority);
}

void spillable_buffer::lock() noexcept {
  if (state_) state_->add_lock(1);
}

void spillable_buffer::unlock() noexcept {
  if (state_) state_->add_lock(-1);
}

void spillable_buffer::used_on(const stream& other) {
  if (state_) state_->used_on(other);
}

// A mover may hold the record for a while longer, but the block is freed now.
void spillable_buffer::reset() noexcept {
  if (state_) std::exchange(state_, nullptr)->free(nullptr);
}

void spillable_buffer::reset(const stream& last_user) noexcept {
  if (state_) std::exchange(state_, nullptr)->free(&last_user);
}

}  // namespace weir
