#include "backends/sim/history.hpp"

#include <algorithm>
#include <cstring>

namespace weir::detail {
namespace {

std::string name_of(std::size_t actor) {
  return actor == 0 ? "the host" : "stream " + std::to_string(actor);
}

}  // namespace

void sim_clock::tick(std::size_t actor) {
  if (actor >= ticks_.size()) ticks_.resize(actor + 1);
  ++ticks_[actor];
}

void sim_clock::join(const sim_clock& other) {
  if (other.ticks_.size() > ticks_.size()) ticks_.resize(other.ticks_.size());
  for (std::size_t i = 0; i < other.ticks_.size(); ++i) {
    ticks_[i] = std::max(ticks_[i], other.ticks_[i]);
  }
}

/// Cuts the stretches at both ends of `bytes`, and calls `visit(extent, stretch)` for those inside.
template <class Visit>
void sim_history::for_each(extent bytes, Visit visit) {
  for (const std::size_t cut : {bytes.begin, bytes.end}) {
    stretches_.try_emplace(cut, std::prev(stretches_.upper_bound(cut))->second);
  }
  for (auto each = stretches_.find(bytes.begin); each->first < bytes.end; ++each) {
    visit(extent{each->first, std::next(each)->first}, each->second);
  }
}

sim_history::fault sim_history::check(extent bytes, const sim_moment& now, bool writes,
                                      bool needs_memory) {
  fault found;
  for_each(bytes, [&](extent part, const stretch& here) {
    const auto report = [&](const std::string& what) {
      if (found) return;
      found = name_of(now.actor) + (writes ? " writes" : " reads") + " bytes " +
              std::to_string(part.begin) + " to " + std::to_string(part.end) + ", " + what;
    };
    const auto order = [&](const touch& earlier, const char* kind) {
      if (now.clock[earlier.actor] >= earlier.tick) return;
      report(std::string("unordered with a ") + kind + " by " + name_of(earlier.actor));
    };
    if (needs_memory && !here.mapped) report("which have no memory: it has gone back, or sleeps");
    order(here.written, "write");
    if (!writes) return;
    for (const touch& reader : here.read_since) order(reader, "read");
  });
  return found;
}

void sim_history::replace(extent bytes, stretch with) {
  const auto first = stretches_.find(bytes.begin);
  first->second = std::move(with);
  stretches_.erase(std::next(first), stretches_.find(bytes.end));
}

sim_history::fault sim_history::read(extent bytes, const sim_moment& now) {
  fault found = check(bytes, now, false, true);
  for_each(bytes, [&](extent, stretch& here) {
    std::erase_if(here.read_since, [&](const touch& each) { return each.actor == now.actor; });
    here.read_since.push_back({now.actor, now.clock[now.actor]});
  });
  return found;
}

sim_history::fault sim_history::write(extent bytes, const sim_moment& now,
                                      const sim_contents& contents) {
  fault found = check(bytes, now, true, true);
  if (mapped_bytes(bytes) == bytes.size()) {
    replace(bytes, {true, {now.actor, now.clock[now.actor]}, {}, contents});
  }
  return found;
}

sim_history::fault sim_history::set_mapped(extent bytes, const sim_moment& now, bool mapped) {
  fault found = check(bytes, now, true, false);
  replace(bytes, {mapped, {now.actor, now.clock[now.actor]}});
  return found;
}

sim_history::fault sim_history::copy(extent bytes, const sim_moment& now, sim_history& source,
                                     std::size_t from) {
  const std::size_t shift = bytes.begin - from;  // may wrap, and wraps back when it is added
  fault found;
  source.for_each({from, from + bytes.size()}, [&](extent part, const stretch& there) {
    sim_contents contents = there.contents;
    contents.uploaded_at += shift;
    fault met = write({part.begin + shift, part.end + shift}, now, contents);
    if (!found) found = std::move(met);
  });
  return found;
}

void sim_history::copy_out(extent bytes, std::byte* to) {
  for_each(bytes, [&](extent part, const stretch& here) {
    std::byte* const at = to + (part.begin - bytes.begin);
    if (const auto& uploaded = here.contents.uploaded) {
      std::memcpy(at, uploaded->data() + (part.begin - here.contents.uploaded_at), part.size());
    } else {
      std::memset(at, here.contents.value, part.size());
    }
  });
}

bool sim_history::holds_only(extent bytes, std::uint8_t value) {
  bool same = true;
  for_each(bytes, [&](extent, const stretch& here) {
    same &= !here.contents.uploaded && here.contents.value == value;
  });
  return same;
}

std::size_t sim_history::mapped_bytes(extent bytes) {
  std::size_t mapped = 0;
  for_each(bytes,
           [&](extent part, const stretch& here) { mapped += here.mapped ? part.size() : 0; });
  return mapped;
}

}  // namespace weir::detail
