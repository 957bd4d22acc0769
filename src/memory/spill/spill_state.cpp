// Where new spillable buffers go, and saying so ahead.

#include "memory/spill/spill_state.hpp"

#include <algorithm>
#include <numeric>

#include "core/log.hpp"
#include "device/access.hpp"

namespace weir::detail {
namespace {

std::vector<std::size_t> order_of_placing(std::span<const planned_buffer> plans) {
  std::vector<std::size_t> order(plans.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](std::size_t a, std::size_t b) { return ranks_before(plans[a], plans[b]); });
  return order;
}

}  // namespace

spill_state::spill_state(pool_state& on_device, const pool_options& options,
                         const pool_extras& extras)
    : device_(on_device),
      host_options_{.budget = options.host_limit_bytes,
                    .kind = spill_memory,
                    .driver_allocated = options.driver_allocated,
                    .whole_buffers = options.whole_buffers,
                    .checked = options.checked} {
  if (!options.spill) return;
  require_device_memory();
  placer_ = std::make_shared<spill_placer>(*options.spill, extras.on_spill);
}

void spill_state::require_device_memory() const {
  if (device_.kind() != memory::device)
    throw invalid_argument("only a pool of device memory can spill");
}

pool_state& spill_state::host() {
  if (host_in_use_ != nullptr) return *host_in_use_;
  const std::lock_guard lock(making_host_);
  if (host_in_use_ == nullptr) {
    // Pinning is slow, and what has spilled in one step spills in the next.
    const pool_extras extras{.block_alignment = device_.block_alignment(),
                             .piece_bytes = placer_ ? 256 * mib : 0};
    host_ = access::construct<pool>(access::wrap(device_.device().shared_from_this()),
                                    host_options_, extras);
    host_in_use_ = &access::state(*host_);
  }
  return *host_in_use_;
}

std::optional<buffer> spill_state::take(pool_state& from, std::size_t bytes, const stream& on,
                                        placement how) {
  buffer taken;
  if (!from.allocate(access::allocation_of(taken), bytes, access::state(on),
                     pool::default_alignment, how)) {
    return std::nullopt;
  }
  return taken;
}

spillable_buffer spill_state::allocate(const planned_buffer& plan, const stream& on) {
  require_device_memory();
  return placer_ && plan.bytes != 0 && plan.priority <= 0 ? place_ahead(plan, on)
                                                          : place_new(plan, on, placement::movable);
}

spillable_buffer spill_state::place_ahead(const planned_buffer& plan, const stream& on) {
  spillable_buffer made;
  const auto take_from = [&](pool_state& side) -> spill_placer::key {
    auto block = take(side, plan.bytes, on, placement::movable);
    if (!block) return 0;
    made = enrol(std::move(*block), &side == &device_ ? place::device : place::host, plan, on);
    return made.id();
  };
  if (placer_->place({plan.bytes}, device_, host(), take_from) == 0) throw no_place_for(plan, on);
  return made;
}

std::uintptr_t spill_state::allocate_address(std::size_t bytes, stream_state& on,
                                             std::size_t alignment) {
  const auto take_from = [&](pool_state& side) {
    return side.try_allocate_address(bytes, on, alignment);
  };
  // Libraries copy counts and flags out of tiny blocks, and say that those are on the device.
  const spill_placer::request wanted{bytes, 4 * mib, bytes > kib};
  if (const std::uintptr_t made = placer_->place(wanted, device_, host(), take_from)) return made;
  throw device_.shortage(bytes, &on,
                         wanted.may_spill
                             ? host_situation() + ", and can take no more; hold less at once"
                             : "blocks of up to 1 KiB never spill; hold fewer of them");
}

spillable_buffer spill_state::place_new(const planned_buffer& plan, const stream& on,
                                        placement how) {
  if (auto block = take(device_, plan.bytes, on, how))
    return enrol(std::move(*block), place::device, plan, on);
  return place_on_the_host(plan, on, how);
}

spillable_buffer spill_state::place_on_the_host(const planned_buffer& plan, const stream& on,
                                                placement how) {
  auto block = plan.device_only ? std::nullopt : take(host(), plan.bytes, on, how);
  if (!block) throw no_place_for(plan, on);
  spillable_buffer spilled = enrol(std::move(*block), place::host, plan, on);
  log(log_level::warning, [&] {
    return device_.device().info().name + ": no room for buffer " + std::to_string(spilled.id()) +
           " (" + format_bytes(plan.bytes) + "), which is in host memory";
  });
  return spilled;
}

spillable_buffer spill_state::enrol(buffer block, place where, const planned_buffer& plan,
                                    const stream& on) {
  if (block.size() == 0) return {};
  auto record =
      std::make_shared<movable>(std::move(block), where, plan, access::state(on), placer_);
  const std::lock_guard lock(records_mutex_);
  if (records_.size() == records_.capacity()) {
    std::erase_if(records_, [](const auto& each) { return each.expired(); });
    records_.reserve(2 * records_.size() + 16);  // so that sweeps stay rare
  }
  records_.push_back(record);
  return access::make<spillable_buffer>(std::move(record));
}

std::vector<place> spill_state::predict(std::span<const planned_buffer> plans) {
  require_device_memory();
  device_.device().reconcile();
  gap_map on_device = device_.survey();
  gap_map on_host = host().survey();

  std::vector<place> places(plans.size(), place::nowhere);
  const auto fits = [&](gap_map& here, gap_map& other, std::size_t bytes) {
    const auto pinned = here.take(bytes);
    if (pinned && one_ledger()) other.share_ledger(*pinned);
    return pinned.has_value();
  };
  for (const std::size_t i : order_of_placing(plans)) {
    if (fits(on_device, on_host, device_.footprint(plans[i].bytes))) {
      places[i] = place::device;
    } else if (!plans[i].device_only &&
               fits(on_host, on_device, host().footprint(plans[i].bytes))) {
      places[i] = place::host;
    }
  }
  return places;
}

std::vector<spillable_buffer> spill_state::allocate_all(std::span<const planned_buffer> plans,
                                                        const stream& on) {
  const std::vector<place> places = predict(plans);
  if (const auto lost = std::find(places.begin(), places.end(), place::nowhere);
      lost != places.end()) {
    const auto index = static_cast<std::size_t>(lost - places.begin());
    throw device_.shortage(plans[index].bytes, &access::state(on),
                           "buffer " + std::to_string(index) + " of the list would not fit after " +
                               "those that rank before it; " +
                               (plans[index].device_only ? "it may not spill" : host_situation()));
  }
  std::vector<spillable_buffer> buffers(plans.size());
  // The driver may leave more room than was counted on. That is for those that were promised it.
  for (const std::size_t i : order_of_placing(plans)) {
    buffers[i] = places[i] == place::host ? place_on_the_host(plans[i], on, placement::planned)
                                          : place_new(plans[i], on, placement::planned);
  }
  return buffers;
}

std::string spill_state::host_situation() {
  return "the host has " + format_bytes(host().stats().live_bytes) + " spilled of the " +
         format_bytes(host().limit_bytes()) + " that it allows";
}

out_of_memory spill_state::no_place_for(const planned_buffer& plan, const stream& on) {
  return device_.shortage(
      plan.bytes, &access::state(on),
      plan.device_only ? "" : host_situation() + "; raise a limit, or free some buffers");
}

}  // namespace weir::detail
