// What a pool tells its recorder.

#include <string>

#include "memory/pool/pool_state.hpp"

namespace weir::detail {
namespace {

/// RMM's readers give the handles 0 to 2 a meaning.
std::uint64_t handle_in_recordings(const stream_state& stream) {
  return stream.id() << 4;
}

}  // namespace

void pool_state::start_recording(const recording_options& options) {
  const auto about = std::to_string(block_alignment_) + " " +
                     std::to_string(backing_.rules().page_bytes) + " " +
                     std::to_string(backing_.traits().page_bytes) + " " +
                     as_plain_field(device_.info().name + ": " + device_.hardware());
  const guard lock(lock_);
  if (backing_.recording) throw invalid_argument("the pool is being recorded already");
  auto made = std::make_unique<recorder>(options, about);
  order_.catch_up();
  for (const block_id id : blocks_.check()) {
    const block& each = blocks_[id];
    const std::uint64_t start = backing_.recorded_address(each.segment);
    if (each.shelf == shelf::live) made->live_before(start + each.offset, each.size);
    if (backing_.paged() && !each.lacks_memory()) made->held_before(start + each.offset, each.size);
    if (!backing_.paged() && each.offset == 0) {
      made->held_before(start, blocks_.segments()[each.segment].size);
    }
  }
  made->begin();
  backing_.recording = std::move(made);
  watched_ = true;
  usual_bytes_ = 0;
}

void pool_state::write_recording(bool stop) {
  const guard lock(lock_);
  if (!backing_.recording) throw invalid_argument("the pool is not being recorded");
  if (!stop) return backing_.recording->write();
  watched_ = poisoned_;
  std::exchange(backing_.recording, nullptr)->write();
}

void pool_state::record(recorder::action what, const allocation& held, lane_id on) noexcept {
  backing_.recording->note(what,
                           backing_.recorded_address(blocks_[held.block()].segment) + held.offset,
                           held.size, handle_in_recordings(order_.stream_of(on)));
}

void pool_state::record_failure(const out_of_memory& failure, const stream_state& on,
                                bool write_now) noexcept try {
  const std::size_t room = std::min(backing_.budget_left(), at_least_zero(backing_.ledger_left()));
  backing_.recording->note(recorder::action::failure, 0,
                           std::min<std::size_t>(failure.requested_bytes, max_bytes),
                           handle_in_recordings(on),
                           std::to_string(failure.largest_free_bytes) + " " +
                               std::to_string(failure.pending_bytes) + " " + std::to_string(room));
  if (write_now) backing_.recording->write();
} catch (const std::exception&) {
  // The caller is to hear of the memory. The next `write_recording` tries again.
}

void pool_state::note_refusal(std::size_t bytes, stream_state& on) {
  guard lock(lock_);
  if (backing_.recording) record_failure(describe_shortage(bytes, &on, ""), on, false);
}

}  // namespace weir::detail
