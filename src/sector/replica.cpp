#include "sector/replica.hpp"

#include <sys/resource.h>

#include <algorithm>

#include <fmt/core.h>

#include <weir/error.hpp>

#include "sector/fingerprint.hpp"

namespace weir::detail {

replica_writer::replica_writer(const sector_layout& layout, encoder& source, const file& last_layer,
                               const path& destination, const file* in_place)
    : layout_(layout),
      source_(source),
      last_layer_(last_layer),
      in_place_(in_place),
      stretch_nodes_(std::min(layout.leaves, piece_nodes)),
      stretches_(in_place != nullptr ? layout.nodes / stretch_nodes_ : 0) {
  // This limit, unlike a disk, can cut a write at any byte.
  if (rlimit most{}; getrlimit(RLIMIT_FSIZE, &most) == 0 && most.rlim_cur < layout.bytes()) {
    throw error("cannot write " + destination.string() + ": it is too large for `ulimit -f`");
  }
  if (in_place == nullptr) draft_.emplace(destination, layout.bytes());
  source.prepare();
}

// A sum over the blocks, so that it does not depend on how a stretch is cut into pieces.
std::uint64_t replica_writer::fingerprint_of(const piece& part) const {
  const std::size_t size = layout_.block_nodes();
  std::uint64_t sum = 0;
  for (std::size_t at = 0; at < part.encoded.size(); at += size) {
    sum += fingerprint(part.encoded.subspan(at, size)) * (part.first + at + 1);
  }
  return sum;
}

void replica_writer::encode(const piece& part) {
  check_in_field(last_layer_, part.keys, part.first);
  const bool is_there = source_.encode(part);
  if (draft_) return draft_->write(part.encoded, part.first);
  stretch& found = stretches_[part.first / stretch_nodes_];
  found.fingerprint += fingerprint_of(part);
  if (!is_there) found.must_be_written = true;
}

void replica_writer::write(task_threads& threads, const std::function<void(std::size_t)>& done) {
  if (draft_) return draft_->publish();
  if (std::any_of(stretches_.begin(), stretches_.end(),
                  [](const stretch& each) { return each.must_be_written.load(); })) {
    source_.secure_the_data();
  }
  threads.for_each(stretches_.size(), [&](std::size_t index) {
    if (stretches_[index].must_be_written) write_stretch(index);
    done(stretch_nodes_);
  });
  in_place_->sync();
}

void replica_writer::write_stretch(std::size_t index) const {
  const node_buffer room(2 * stretch_nodes_);
  const std::span keys = room.all().first(stretch_nodes_);
  const piece part{index * stretch_nodes_, keys, room.all().last(stretch_nodes_)};
  last_layer_.read(keys, part.first);
  source_.encode_again(part);
  if (fingerprint_of(part) != stretches_[index].fingerprint) {
    throw error(
        fmt::format("from node {} on, {} or {} has changed since it was hashed. Find out why, and "
                    "run this again",
                    part.first, source_.source(), last_layer_.name()));
  }
  in_place_->write(part.encoded, part.first);
}

}  // namespace weir::detail
