#include "memory/pool/backing.hpp"

#include <algorithm>

#include <weir/error.hpp>

namespace weir::detail {
namespace {

/// Where pages are smaller than this, a range still grows and shrinks by this much if it can.
constexpr std::size_t growth_step = 2 * mib;
/// What spilling leaves to the rest of the machine, unless it is given a limit.
constexpr std::size_t host_reserve = 4 * gib;

growth_rules rules_for(const memory_traits& traits, const pool_options& options) {
  const std::optional<std::size_t>& budget = options.budget;
  const bool paged = !options.driver_allocated && budget.value_or(SIZE_MAX) >= traits.page_bytes;
  const std::size_t limit = std::min(budget.value_or(max_bytes), traits.account->capacity());
  return {.page_bytes = paged ? traits.page_bytes : 0,
          .block_alignment = std::max(granule, traits.alignment),
          .limit_bytes = limit,
          .largest_request = std::min(limit, traits.largest_allocation)};
}

}  // namespace

backing::holdings::holdings(device_state& owner, ledger& account, const keep_limits& keep)
    : device(owner.shared_from_this()),
      account(account),
      residents(std::make_shared<resident_set>(owner, keep)) {}

backing::holdings::~holdings() {
  residents->close();
  regions.clear();
  account.refund(ledger::pools, bytes);
}

backing::backing(offset_allocator& blocks, pool_stats& stats, device_state& device,
                 const pool_options& options)
    : blocks_(blocks),
      stats_(stats),
      kind_(options.kind),
      driver_allocated_(options.driver_allocated),
      traits_(device.traits(kind_)),
      budget_(options.budget),
      rules_(rules_for(traits_, options)),
      page_(rules_.page_bytes),
      keep_free_(kind_ == spill_memory && !budget_ ? std::min(rules_.limit_bytes / 2, host_reserve)
                                                   : 0) {
  rules_.limit_bytes -= keep_free_;
  held_ = std::make_shared<holdings>(device, *traits_.account, options.keep);
}

std::size_t backing::budget_left() const {
  return budget_.value_or(SIZE_MAX) - held_->bytes;
}

std::int64_t backing::ledger_left() const {
  return held_->account.balance() - as_signed(keep_free_);
}

std::size_t backing::room() const {
  return std::min(budget_left(), at_least_zero(ledger_left()));
}

std::optional<segment_id> backing::segment_of(const region* base) const {
  const auto& all = held_->regions;
  const auto found =
      std::find_if(all.begin(), all.end(), [&](const auto& each) { return each.get() == base; });
  if (found == all.end()) return std::nullopt;
  return static_cast<segment_id>(found - all.begin());
}

extent backing::pages_under(block_id id, const run& place) const {
  if (!blocks_[id].lacks_memory()) return {};
  return {std::max(blocks_[id].offset, round_down(place.bytes.begin, page_)),
          std::min(blocks_[id].end(), round_up(place.bytes.end, page_))};
}

std::size_t backing::missing_bytes(const std::optional<run>& place, std::size_t size) const {
  if (!place) return paged() ? round_up(size, page_) : size;
  std::size_t bytes = 0;
  for_each_block(blocks_, *place, [&](block_id id) { bytes += pages_under(id, *place).size(); });
  return bytes;
}

/// Charges `bytes` for as long as `take()` gets them from the driver.
template <class Take>
bool backing::charged(std::size_t bytes, Take take) {
  refused_ = false;
  if (bytes > budget_left() || !held_->account.try_charge(ledger::pools, bytes, keep_free_))
    return false;
  try {
    refused_ = !take();
  } catch (...) {
    held_->account.refund(ledger::pools, bytes);
    throw;
  }
  if (refused_) {
    held_->account.refund(ledger::pools, bytes);
    return false;
  }
  held_->bytes += bytes;
  stats_.held_bytes += bytes;
  stats_.peak_held_bytes = std::max(stats_.peak_held_bytes, stats_.held_bytes);
  return true;
}

void backing::discharge(std::size_t bytes) {
  held_->bytes -= bytes;
  held_->account.refund(ledger::pools, bytes);
}

block_id backing::enter(std::unique_ptr<region> memory, offset_allocator::segment shape,
                        shelf_id state) {
  const segment_id slot = blocks_.next_segment();
  if (slot >= held_->regions.size()) held_->regions.resize(slot + 1);
  shape.address = memory->address();
  const block_id id = blocks_.add_segment(shape, state);
  held_->regions[slot] = std::move(memory);
  return id;
}

bool backing::add_range(std::size_t size, std::size_t alignment) {
  const std::size_t least = round_up(size + excess(alignment, page_), page_);
  // Addresses can be short too: under `ulimit -v`, or a sanitizer.
  for (std::size_t bytes = std::max(least, rules_.range_bytes());;
       bytes = std::max(least, round_up(bytes / 2, page_))) {
    if (auto range = held_->device->reserve(kind_, bytes)) {
      enter(std::move(range), {.size = bytes}, shelf::frontier);
      return true;
    }
    refused_ = true;
    if (bytes == least) return false;
  }
}

bool backing::commit(const run& place) {
  std::vector<gap> gaps;
  for_each_block(blocks_, place, [&](block_id id) {
    if (const extent pages = pages_under(id, place); pages.size() != 0) gaps.push_back({id, pages});
  });
  if (gaps.empty()) return true;
  blocks_.reserve(2 * gaps.size() + 2);

  extent& last = gaps.back().pages;
  const std::size_t exact_end = last.end;
  const std::size_t spare_room = excess(room(), missing_bytes(place, 0));
  last.end = std::min({round_up(exact_end, growth_step), blocks_[gaps.back().id].end(),
                       exact_end + round_down(std::min(spare_room, growth_step), page_)});
  if (!commit_gaps(place.segment, gaps)) {
    if (std::exchange(last.end, exact_end) == exact_end) return false;
    if (!commit_gaps(place.segment, gaps)) return false;
  }
  for (const gap& each : gaps) {
    blocks_.populate(each.id, each.pages);
    note_held(place.segment, each.pages);
  }
  stats_.driver_allocations += gaps.size();
  return true;
}

/// All of them or none.
bool backing::commit_gaps(segment_id segment, const std::vector<gap>& gaps) {
  std::size_t bytes = 0;
  for (const gap& each : gaps) bytes += each.pages.size();
  region& range = *base(segment);
  return charged(bytes, [&] {
    std::size_t done = 0;
    const auto undo = [&] {
      while (done-- != 0) range.decommit(gaps[done].pages.begin, gaps[done].pages.size());
    };
    try {
      while (done < gaps.size() && range.commit(gaps[done].pages.begin, gaps[done].pages.size())) {
        ++done;
      }
    } catch (const error&) {
      undo();
      throw;
    }
    if (done == gaps.size()) return true;
    undo();
    return false;
  });
}

block_id backing::add_segment(std::size_t size, std::size_t alignment, sizing how) {
  block_id added = no_block;
  const auto try_size = [&](std::size_t bytes) {
    const bool large = bytes > growth_rules::medium_segment && how != sizing::initial;
    const std::size_t smallest = large ? growth_rules::small_request + 1 : 0;
    return charged(bytes, [&] {
      auto memory = held_->device->allocate({kind_, bytes, alignment, driver_allocated_});
      if (!memory) return false;
      added = enter(std::move(memory), {.smallest_request = smallest, .size = bytes}, shelf::idle);
      note_held(blocks_[added].segment, {0, bytes});
      return true;
    });
  };
  const std::size_t wanted = rules_.segment_bytes(size, how, room());
  if ((wanted > size && try_size(wanted)) || try_size(size)) ++stats_.driver_allocations;
  return added;
}

std::array<extent, 2> backing::returnable(const run& free, const std::optional<run>& keep) const {
  const bool near_keep = keep && keep->segment == free.segment;
  if (!paged()) {
    const bool whole = free.bytes.size() == blocks_.segments()[free.segment].size;
    return {whole && !near_keep ? free.bytes : extent{}};
  }
  const extent pages{round_up(free.bytes.begin, page_), round_down(free.bytes.end, page_)};
  if (!near_keep) return {pages};
  return {extent{std::max(pages.begin, round_up(keep->bytes.end, page_)), pages.end},
          extent{pages.begin, std::min(pages.end, round_down(keep->bytes.begin, page_))}};
}

std::size_t backing::give_back(std::size_t bytes, const std::optional<run>& keep) {
  std::vector<block_id> idle;
  blocks_.list(shelf::idle, shelf::idle, idle);
  // The largest first, for the fewest driver calls.
  std::sort(idle.begin(), idle.end(), [&](block_id a, block_id b) {
    return std::pair(blocks_[a].size, blocks_[a].offset) >
           std::pair(blocks_[b].size, blocks_[b].offset);
  });
  std::size_t given = 0;
  for (const block_id id : idle) {
    const run free{id, blocks_[id].segment, {blocks_[id].offset, blocks_[id].end()}};
    for (extent part : returnable(free, keep)) {  // the upper part first, so `id` stays valid
      if (given >= bytes) return given;
      if (part.size() == 0) continue;
      if (paged()) {
        const std::size_t wanted = std::min(bytes - given, part.size());
        const std::size_t rounded = round_up(wanted, std::max(page_, growth_step));
        part.begin = part.end - std::min(rounded, part.size());
        blocks_.reserve(2);
        decommit(*base(free.segment), part);
        record(recorder::action::release, free.segment, part);
        blocks_.vacate(id, part);
        discharge(part.size());
      } else {
        retired_.reserve(retired_.size() + 1);
        residents().remove(*base(free.segment), part);
        record(recorder::action::release, free.segment, part);
        retired_.push_back(std::move(held_->regions[free.segment]));
        retired_bytes_ += part.size();
        blocks_.remove_segment(id);
      }
      stats_.held_bytes -= part.size();
      ++stats_.driver_frees;
      given += part.size();
    }
  }
  return given;
}

std::uint64_t backing::recorded_address(segment_id id) const {
  if (const std::uint64_t real = base(id)->address(); real != 0) return real;
  return std::uint64_t{id + 1} << (paged() ? 54 : 44);
}

void backing::note_held(segment_id segment, extent part) const {
  residents().add(*base(segment), part);
  record(recorder::action::hold, segment, part);
}

void backing::record(recorder::action what, segment_id segment, extent part) const {
  if (recording) recording->note(what, recorded_address(segment) + part.begin, part.size());
}

void backing::decommit(region& range, extent pages) const {
  residents().remove(range, pages);
  try {
    range.decommit(pages.begin, pages.size());
  } catch (const error&) {
    residents().add(range, pages);
    throw;
  }
}

void backing::release_retired(std::unique_lock<spin_lock>& lock) {
  if (retired_.empty()) return;
  auto regions = std::exchange(retired_, {});
  const std::size_t bytes = std::exchange(retired_bytes_, 0);
  ++releasing_;
  lock.unlock();
  regions.clear();
  lock.lock();
  discharge(bytes);
  --releasing_;
  releasing_.notify_all();
}

bool backing::await_releases(std::unique_lock<spin_lock>& lock) {
  const unsigned threads = releasing_;
  if (threads == 0) return false;
  lock.unlock();
  releasing_.wait(threads);
  lock.lock();
  return true;
}

}  // namespace weir::detail
