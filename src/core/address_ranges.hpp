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

  using iterator = typename std::map<std::uint64_t, stretch>::iterator;
  struct part {
    iterator first;
    iterator last;

    [[nodiscard]] iterator begin() const { return first; }
    [[nodiscard]] iterator end() const { return last; }
  };

  [[nodiscard]] const std::map<std::uint64_t, stretch>& by_start() const { return all_; }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

  /// Replaces what was there. With `joined`, it merges with neighbours that have its tag.
  void add(std::uint64_t begin, std::uint64_t end, Tag tag, bool joined) {
    if (end <= begin) return;
    auto added = all_.emplace_hint(erase(isolate(begin, end)), begin, stretch{end, std::move(tag)});
    bytes_ += end - begin;
    if constexpr (std::equality_comparable<Tag>) {
      if (!joined) return;
      if (added != all_.begin() && join(std::prev(added)))
        added = std::prev(all_.upper_bound(begin));
      join(added);
    }
  }

  void remove(std::uint64_t begin, std::uint64_t end) {
    if (begin < end) erase(isolate(begin, end));
  }

  /// Cuts the stretches at both ends, and gives those in between. Their tags may be changed.
  part isolate(std::uint64_t begin, std::uint64_t end) {
    auto first = first_after(all_, begin);
    if (first != all_.end() && first->first < begin) first = cut(first, begin);
    auto last = first;
    while (last != all_.end() && last->second.end <= end) ++last;
    if (last != all_.end() && last->first < end) last = cut(last, end);
    return {first, last};
  }

  /// Makes one stretch of a part that has no gap.
  void merge(part whole, Tag tag) {
    whole.first->second = {std::prev(whole.last)->second.end, std::move(tag)};
    all_.erase(std::next(whole.first), whole.last);
  }

  /// Merges the stretches that meet there, if their tags are equal.
  void join_at(std::uint64_t address) {
    const auto upper = all_.find(address);
    if (upper != all_.end() && upper != all_.begin()) join(std::prev(upper));
  }

  /// The stretch that has the address in it, with its start; or null.
  [[nodiscard]] const std::pair<const std::uint64_t, stretch>* at(std::uint64_t address) const {
    const auto found = first_after(all_, address);
    return found != all_.end() && found->first <= address ? &*found : nullptr;
  }

  /// Calls `visit(begin, end, tag)` for what lies of each stretch between the two.
  template <class Visit>
  void for_each_within(std::uint64_t begin, std::uint64_t end, Visit visit) const {
    for (auto each = first_after(all_, begin);
         each != all_.end() && each->first < end && begin < end; ++each)
      visit(std::max(each->first, begin), std::min(each->second.end, end), each->second.tag);
  }

 private:
  /// The first stretch that ends after `address`.
  static auto first_after(auto& all, std::uint64_t address) {
    const auto next = all.upper_bound(address);
    return next != all.begin() && std::prev(next)->second.end > address ? std::prev(next) : next;
  }

  /// Gives the upper part.
  iterator cut(iterator whole, std::uint64_t at) {
    const auto upper = all_.emplace_hint(std::next(whole), at, whole->second);
    whole->second.end = at;
    return upper;
  }

  iterator erase(part gone) {
    for (const auto& [begin, each] : gone) bytes_ -= each.end - begin;
    return all_.erase(gone.first, gone.last);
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
