#include "backends/opencl/sub_buffers.hpp"

#include <algorithm>
#include <bit>
#include <mutex>

namespace weir::detail {

void sub_buffers::release::operator()(cl_mem unused) const {
  if (driver_is_gone(backend_kind::opencl))
    return keep_until_exit({std::shared_ptr<void>(), unused});
  cl().clReleaseMemObject(unused);
}

std::uintptr_t sub_buffers::key_of(extent block) const {
  for (std::uintptr_t key = (block.begin ^ std::rotl(block.end, 32)) | 1;; key += 2) {
    const std::size_t* const place = places_.find(key);
    if (place == nullptr) return key;
    const extent listed = parts_[*place].bytes;
    if (listed.begin == block.begin && listed.end == block.end) return key;
  }
}

cl_mem sub_buffers::of(extent block) {
  const std::lock_guard lock(lock_);
  const std::size_t* const place = places_.find(key_of(block));
  if (place == nullptr) return add(block);
  parts_[*place].asked_at = ++questions_;
  return parts_[*place].buffer.get();
}

cl_mem sub_buffers::add(extent block) {
  if (parts_.size() >= drop_at_ && owner_.allows_a_release()) drop_the_unused();
  const cl_buffer_region range{block.begin, block.size()};
  cl_int status = CL_SUCCESS;
  part made{block, ++questions_, nullptr};
  made.buffer.reset(
      cl().clCreateSubBuffer(parent_, 0, CL_BUFFER_CREATE_TYPE_REGION, &range, &status));
  cl_check(status, "clCreateSubBuffer");
  const std::uintptr_t key = key_of(block);
  parts_.push_back(std::move(made));
  places_.add(key, parts_.size() - 1);
  return parts_.back().buffer.get();
}

void sub_buffers::drop_the_unused() {
  // Those that stayed the last time are in order still.
  const auto by_place = [](const part& a, const part& b) { return a.bytes.begin < b.bytes.begin; };
  const auto added = std::is_sorted_until(parts_.begin(), parts_.end(), by_place);
  std::sort(added, parts_.end(), by_place);
  std::inplace_merge(parts_.begin(), added, parts_.end(), by_place);
  auto kept = parts_.begin();  // those before it are disjoint
  for (part& next : parts_) {
    const auto overlaps_the_last = [&] {
      return kept != parts_.begin() && std::prev(kept)->bytes.end > next.bytes.begin;
    };
    if (overlaps_the_last() && std::prev(kept)->asked_at < next.asked_at) --kept;
    if (!overlaps_the_last()) std::swap(*kept++, next);
  }
  parts_.erase(kept, parts_.end());
  places_.clear();
  for (std::size_t place = 0; place < parts_.size(); ++place)
    places_.add(key_of(parts_[place].bytes), place);
  drop_at_ = parts_.size() + std::max(parts_.size(), most_spare);
}

}  // namespace weir::detail
