#include "memory/sleep/saved_contents.hpp"

#include "device/access.hpp"

namespace weir::detail {
namespace {

/// A partial wake gives the host's memory back by this much.
constexpr std::size_t largest_part = gib;

location on_device(const run& place, const saved_contents::ranges& in) {
  const auto [begin, end] = place.bytes;
  return {in[place.segment], begin, end - begin, begin, end - begin};
}

}  // namespace

template <class Enqueue>
void saved_contents::copy_and_wait(Enqueue enqueue) {
  const auto wait = [&] { copier_->wait_on_host(copier_->seal()); };
  try {
    enqueue();
    wait();
  } catch (const error&) {
    wait();  // the caller is about to take away what the copies use
    throw;
  }
}

std::size_t saved_contents::save(const place_set& places, const ranges& in, pool_state& host) {
  if (!copier_) copier_ = device_.make_stream({});
  std::size_t left = places.bytes();
  if (left > excess(host.limit_bytes(), host.stats().live_bytes)) return left;
  std::vector<part> added;
  for (run rest : places.all()) {
    for (; rest.bytes.size() != 0; rest.bytes.begin = added.back().place.bytes.end) {
      part& next = added.emplace_back(part{rest, {}, {}});
      next.place.bytes.end = std::min(rest.bytes.end, rest.bytes.begin + largest_part);
      next.wanted.add(next.place);
      const std::size_t bytes = next.place.bytes.size();
      if (!host.allocate(access::allocation_of(next.copy), bytes, *copier_, granule)) return left;
      left -= bytes;
    }
  }
  copy_and_wait([&] {
    for (const part& each : added)
      copier_->relocate(access::locate(each.copy), on_device(each.place, in));
  });
  parts_.insert(parts_.end(), std::move_iterator(added.begin()), std::move_iterator(added.end()));
  return 0;
}

void saved_contents::restore(const place_set& places, const ranges& in) {
  if (parts_.empty()) return;
  copy_and_wait([&] {
    for (const part& each : parts_) {
      for (const run& wanted : each.wanted.all()) {
        for (const run& back : places.within(wanted)) {
          const std::size_t skipped = back.bytes.begin - each.place.bytes.begin;
          copier_->relocate(on_device(back, in),
                            access::locate(span(each.copy).subspan(skipped, back.bytes.size())));
        }
      }
    }
  });
}

void saved_contents::keep_only(const place_set& places) {
  for (part& each : parts_) {
    place_set still;
    for (const run& wanted : each.wanted.all()) {
      for (const run& kept : places.within(wanted)) still.add(kept);
    }
    each.wanted = std::move(still);
  }
  std::erase_if(parts_, [](const part& each) { return each.wanted.bytes() == 0; });
}

}  // namespace weir::detail
