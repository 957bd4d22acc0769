#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <iterator>
#include <map>

namespace weir::detail {

/// Disjoint stretches of addresses, each with a tag.
template <class Tag>
class address_ranges {
 public:
  struct stretch {
    std::uint64_t end;
    Tag tag;
  };

  [[nodiscard]] const std::map<std::uint64_t, stretch>& by_start() const { return all_; }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

  /// Replaces what was there. With `joined`, it merges with neighbours that have its tag.
  void add(std::uint64_t begin, std::uint64_t end, const Tag& tag, bool joined) {
    if (end <= begin) return;
    remove(begin, end);
    bytes_ += end - begin;
    auto added = all_.emplace(begin, stretch{end, tag}).first;
    if constexpr (std::equality_comparable<Tag>) {
      if (!joined) return;
      if (added != all_.begin() && join(std::prev(added)))
        added = std::prev(all_.upper_bound(begin));
      join(added);
    }
  }

  void remove(std::uint64_t begin, std::uint64_t end) {
    if (end <= begin) return;
    split(begin);
    split(end);
    for (auto each = all_.lower_bound(begin); each != all_.end() && each->first < end;) {
      bytes_ -= each->second.end - each->first;
      each = all_.erase(each);
    }
  }

  /// Calls `visit(begin, end, tag)` for what lies of each stretch between the two.
  template <class Visit>
  void for_each_within(std::uint64_t begin, std::uint64_t end, Visit visit) const {
    auto each = all_.upper_bound(begin);
    if (each != all_.begin() && std::prev(each)->second.end > begin) --each;
    for (; each != all_.end() && each->first < end && begin < end; ++each)
      visit(std::max(each->first, begin), std::min(each->second.end, end), each->second.tag);
  }

 private:
  using iterator = typename std::map<std::uint64_t, stretch>::iterator;

  void split(std::uint64_t at) {
    const auto after = all_.lower_bound(at);
    if (after == all_.begin() || std::prev(after)->second.end <= at) return;
    stretch& around = std::prev(after)->second;
    all_.emplace_hint(after, at, around);
    around.end = at;
  }

  bool join(iterator first) {
    const auto next = std::next(first);
    if (next == all_.end() || next->first != first->second.end) return false;
    if (!(next->second.tag == first->second.tag)) return false;
    first->second.end = next->second.end;
    all_.erase(next);
    return true;
  }

  std::map<std::uint64_t, stretch> all_;
  std::uint64_t bytes_ = 0;
};

}  // namespace weir::detail
