#include "memory/pool/core/gap_tracker.hpp"

namespace weir::detail {

gap_map& gap_tracker::update() {
  const bool is_stuck = order_.has_stuck_stream();  // nothing tells when its blocks come free
  // If anything below throws, the next call starts afresh.
  if (std::exchange(is_listening_, false) && map_ && !is_stuck) {
    apply_journal(*map_);
  } else {
    map_ = draw();
  }
  journal_.clear();
  journal_.reserve(std::bit_ceil(blocks_.record_count() / 2 + 64));
  is_listening_ = !is_stuck;
  return *map_;
}

void gap_tracker::stop() {
  is_listening_ = false;
  map_.reset();
  journal_ = decltype(journal_)();
}

bool gap_tracker::is_right() const {
  if (!is_listening_ || order_.has_stuck_stream()) return true;
  gap_map followed = map();
  apply_journal(followed);
  return followed.has_the_gaps_of(draw());
}

gap_map gap_tracker::draw() const {
  gap_map map(rules_, pages_);
  run next;
  blocks_.for_each([&](block_id id) {
    const block& here = blocks_[id];
    if (here.before == no_block) {
      map.add_segment(here.segment, blocks_.segments()[here.segment].size);
      next = {here.segment, {0, 0}};
    }
    if (here.is_in_transit() || order_.admits(id, no_stream, wait_policy::any)) {
      next.bytes.end = here.end();
    } else {
      map.add_gap(std::exchange(next, {here.segment, {here.end(), here.end()}, id}));
    }
    if (here.after == no_block) map.add_gap(next);
  });
  return map;
}

void gap_tracker::apply_journal(gap_map& map) const {
  for (const auto& [what, place] : journal_) {
    if (what == pool_event::allocated) map.occupy(place);
    if (what == pool_event::freed) map.release(place);
    if (what == pool_event::held && rules_.paged())
      map.set_swept(place.segment, place.bytes.begin, false);
    if (what == pool_event::held && !rules_.paged()) {
      map.add_segment(place.segment, place.bytes.size());
      map.add_gap(place);
    }
    if (what == pool_event::released && !rules_.paged()) map.remove_segment(place.segment);
  }
}

}  // namespace weir::detail
