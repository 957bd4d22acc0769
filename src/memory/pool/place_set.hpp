#pragma once

#include <map>
#include <vector>

#include "blocks/runs.hpp"
#include "core/address_ranges.hpp"

namespace weir::detail {

/// Any bytes of a pool's segments. The runs that it gives are in order, and name no block.
class place_set {
 public:
  void add(const run& place) {
    by_segment_[place.segment].add(place.bytes.begin, place.bytes.end, true, true);
  }
  void remove(const run& place) {
    by_segment_[place.segment].remove(place.bytes.begin, place.bytes.end);
  }
  void remove(const place_set& other) {
    for (const run& each : other.all()) remove(each);
  }

  [[nodiscard]] std::size_t bytes() const {
    std::size_t sum = 0;
    for (const auto& [segment, ranges] : by_segment_) sum += ranges.bytes();
    return sum;
  }

  [[nodiscard]] bool overlaps(const run& place) const {
    bool any = false;
    for_each_within(place, [&](const run& /*part*/) { any = true; });
    return any;
  }

  [[nodiscard]] std::vector<run> within(const run& place) const {
    std::vector<run> parts;
    for_each_within(place, [&](const run& part) { parts.push_back(part); });
    return parts;
  }

  [[nodiscard]] std::vector<run> all() const {
    std::vector<run> parts;
    for (const auto& [segment, ranges] : by_segment_)
      for_each_within({no_block, segment, {0, SIZE_MAX}},
                      [&](const run& part) { parts.push_back(part); });
    return parts;
  }

 private:
  template <class Visit>
  void for_each_within(const run& place, Visit visit) const {
    const auto found = by_segment_.find(place.segment);
    if (found == by_segment_.end()) return;
    found->second.for_each_within(place.bytes.begin, place.bytes.end,
                                  [&](std::size_t begin, std::size_t end, bool /*tag*/) {
                                    visit(run{no_block, place.segment, {begin, end}});
                                  });
  }

  std::map<segment_id, address_ranges<bool>> by_segment_;
};

}  // namespace weir::detail
