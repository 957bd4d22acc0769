#include "memory/pool/gap_tracker.hpp"

namespace weir::detail {

gap_map& gap_tracker::current() {
  const bool stuck = order_.has_stuck_stream();
  const bool up_to_date = listening_ && !stuck;
  // If anything below throws, the next call starts afresh.
  observers_.remove(*this);
  listening_ = false;
  if (up_to_date) {
    for (const entry& each : journal_) apply(each);
  } else {
    draw();
  }
  journal_.clear();
  if (stuck) return *map_;  // no event tells when its blocks come free
  journal_.reserve(std::bit_ceil(blocks_.record_count() / 2 + 64));
  observers_.add(shared_from_this());
  listening_ = true;
  return *map_;
}

void gap_tracker::stop() {
  observers_.remove(*this);
  listening_ = false;
  map_.reset();
  journal_ = std::vector<entry>();
}

run gap_tracker::blocks_of(const gap_map::gap& free) const {
  const block_id first =
      free.before != no_block ? blocks_[free.before].after : blocks_.segments()[free.segment].first;
  return {first, free.segment, free.bytes};
}

bool gap_tracker::note(const pool_event& event) noexcept {
  const std::size_t entries = event.view != nullptr ? event.view->pieces.size() : 1;
  listening_ =
      event.what != pool_event::reshaped && journal_.size() + entries <= journal_.capacity();
  if (!listening_) return false;
  const auto enter = [&](segment_id segment, extent bytes, block_id id) {
    journal_.push_back(
        {event.what, segment, bytes, event.what == pool_event::freed ? blocks_[id].before : id});
  };
  if (event.view == nullptr) {
    enter(event.segment, event.bytes, event.block);
  } else {
    for (const block_id id : event.view->pieces)
      enter(blocks_[id].segment, blocks_[id].bytes(), id);
  }
  return true;
}

void gap_tracker::draw() {
  gap_map& map = map_.emplace(rules_, pages_);
  const auto is_open = [&](block_id id) {
    return blocks_[id].is_in_transit() || order_.admits(id, no_stream, wait_policy::any);
  };
  gap_map::gap next;
  blocks_.for_each([&](block_id id) {
    const block& here = blocks_[id];
    if (here.before == no_block) {
      map.add_segment(here.segment, blocks_.segments()[here.segment].size);
      next = {here.segment, {0, 0}, no_block};
    }
    if (is_open(id)) {
      next.bytes.end = here.end();
    } else {
      map.add_gap(std::exchange(next, {here.segment, {here.end(), here.end()}, id}));
    }
    if (here.after == no_block) map.add_gap(next);
  });
}

void gap_tracker::apply(const entry& change) {
  const auto [what, segment, bytes, block] = change;
  if (what == pool_event::allocated) map_->occupy(segment, bytes, block);
  if (what == pool_event::freed) map_->release(segment, bytes, block);
  if (what == pool_event::held && rules_.paged()) map_->set_swept(segment, bytes.begin, false);
  if (what == pool_event::held && !rules_.paged()) {
    map_->add_segment(segment, bytes.size());
    map_->add_gap({segment, bytes});
  }
  if (what == pool_event::released && !rules_.paged()) map_->remove_segment(segment);
}

}  // namespace weir::detail
