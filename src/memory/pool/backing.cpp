#include "memory/pool/backing.hpp"

#include <algorithm>

namespace weir::detail {
namespace {

/// What spilling leaves to the rest of the machine, unless it is given a limit.
constexpr std::size_t host_reserve = 4 * gib;

}  // namespace

std::unique_ptr<backing> backing::make(surroundings pool, device_state& device,
                                       const pool_options& options) {
  const memory_traits traits = device.traits(options.kind);
  const std::optional<std::size_t>& budget = options.budget;
  const bool paged = !options.driver_allocated && budget.value_or(SIZE_MAX) >= traits.page_bytes;
  const std::size_t limit = std::min(budget.value_or(max_bytes), traits.account->capacity());
  const std::size_t keep_free =
      options.kind == spill_memory && !budget ? std::min(limit / 2, host_reserve) : 0;
  const bool whole_buffers = options.whole_buffers && traits.has_sub_buffers;
  const growth_rules rules{.page_bytes = paged ? traits.page_bytes : 0,
                           .block_alignment = std::max(granule, traits.alignment),
                           .limit_bytes = limit - keep_free,
                           .largest_request = std::min(limit, traits.largest_allocation),
                           .one_block_each = whole_buffers || traits.is_taken_whole};
  if (whole_buffers && options.initial_bytes != 0)
    throw invalid_argument("a pool of whole buffers has no initial bytes; allocate and free them");
  const setup given{pool, device, options, traits, rules, keep_free};
  return rules.paged() ? make_paged_backing(given) : make_segmented_backing(given);
}

backing::holdings::holdings(device_state& owner, ledger& account, const keep_limits& keep)
    : device(owner.shared_from_this()),
      account(account),
      residents(std::make_shared<resident_set>(owner, keep)) {}

backing::holdings::~holdings() {
  residents->close();
  views = {};
  regions.clear();
  account.refund(ledger::pools, charged_bytes);
}

backing::backing(const setup& given)
    : blocks_(given.pool.blocks),
      stats_(given.pool.stats),
      observers_(given.pool.observers),
      under_way_(given.pool.under_way),
      pages_(given.rules.page_bytes),
      initial_bytes_(given.options.initial_bytes),
      device_(given.device.shared_from_this()),
      held_(std::make_shared<holdings>(given.device, *given.traits.account, given.options.keep)),
      kind_(given.options.kind),
      traits_(given.traits),
      rules_(given.rules),
      budget_(given.options.budget),
      keep_free_bytes_(given.keep_free_bytes) {}

leaving_memory backing::give_up() {
  const backend_kind backend = device().backend();
  const bool has_driver = backend != backend_kind::cpu && backend != backend_kind::sim;
  leaving_memory all{.owner = nullptr,
                     .may_stall = has_driver && !rules_.paged() && charged_bytes() != 0,
                     .bytes = charged_bytes(),
                     .charged_to = {&held_->account.lenders()}};
  all.owner = std::move(held_);
  return all;
}

void backing::set_cap(std::optional<std::size_t> bytes) {
  budget_ = bytes && *bytes < first_budget_.value_or(SIZE_MAX) ? bytes : first_budget_;
}

std::shared_ptr<void> backing::charge_shared(std::size_t bytes) {
  struct charge {
    std::shared_ptr<device_state> device;
    ledger& account;
    std::shared_ptr<shared_account> total;
    std::size_t bytes = 0;

    ~charge() {
      total->bytes -= bytes;
      account.refund(ledger::pools, bytes);
    }
  };
  // NOLINTNEXTLINE(modernize-make-shared): Clang 14 makes no aggregate from parentheses
  const std::shared_ptr<charge> made(new charge{held_->device, held_->account, shared_});
  if (bytes > budget_left() || !held_->account.try_charge(ledger::pools, bytes)) return nullptr;
  shared_->bytes += made->bytes = bytes;
  return made;
}

std::int64_t backing::ledger_left() const {
  return held_->account.balance() - as_signed(keep_free_bytes_);
}

std::size_t backing::room() const {
  return std::min(budget_left(), at_least_zero(ledger_left()));
}

bool backing::charge(std::size_t bytes) {
  use_driver(device().backend());
  if (bytes > budget_left() || !held_->account.try_charge(ledger::pools, bytes, keep_free_bytes_)) {
    return false;
  }
  held_->charged_bytes += bytes;
  return true;
}

void backing::refund(std::size_t bytes) {
  held_->charged_bytes -= bytes;
  held_->account.refund(ledger::pools, bytes);
}

block_id backing::add_region(std::unique_ptr<region>& made, offset_allocator::segment shape,
                             shelf_id state) {
  held_->regions.resize(blocks_.segments().size() + 1);
  shape.memory = made.get();
  shape.address = made->address();
  const block_id id = blocks_.add_segment(shape, state);
  held_->regions[blocks_[id].segment] = std::move(made);
  return id;
}

std::unique_ptr<region> backing::remove_region(segment_id id) {
  blocks_.remove_segment(id);
  return std::move(held_->regions[id]);
}

void backing::note_held(block_id id) {
  stats_.held_bytes += blocks_[id].size;
  stats_.peak_held_bytes = std::max(stats_.peak_held_bytes, stats_.held_bytes);
  ++stats_.driver_allocations;
  tell(pool_event::held, id);
}

void backing::note_released(block_id id) {
  stats_.held_bytes -= blocks_[id].size;
  ++stats_.driver_frees;
  tell(pool_event::released, id);
}

void backing::tell(pool_event::kind what, block_id id) {
  const block& changed = blocks_[id];
  observers_.note(
      {what, changed.segment, changed.bytes(), blocks_.segments()[changed.segment].memory});
}

}  // namespace weir::detail
