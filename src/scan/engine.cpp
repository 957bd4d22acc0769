// Checks a scan's arguments, the same way on every back end.

#include "scan/engine.hpp"

#include <cstring>
#include <string>

#include "core/sizes.hpp"
#include "device/access.hpp"

namespace weir::detail {
namespace {

struct operand {
  const char* name;
  location place;
};

std::uintptr_t start_of(const location& place) {
  return place.base->address() + place.offset;
}

std::string describe_scan(const scan_engine& engine, std::size_t count) {
  return "a scan of " + std::to_string(count) + " items of " + std::to_string(engine.item().bytes) +
         " bytes";
}

/// The first `bytes` of `given`.
operand take_operand(const char* name, span given, std::size_t bytes, const scan_engine& engine,
                     std::size_t count) {
  const location whole = access::locate(given);
  const device_state& owner = access::state(engine.owner());
  if (whole.base != nullptr && &whole.base->device() != &owner) {
    refuse_device((name + (" of " + std::to_string(whole.size)) + " bytes").c_str(),
                  whole.base->device(), owner);
  }
  if (whole.size < bytes) {
    throw invalid_argument(std::string(name) + " has " + std::to_string(whole.size) +
                           " bytes, but " + describe_scan(engine, count) + " needs " +
                           (bytes == SIZE_MAX ? "more than there can be" : std::to_string(bytes)));
  }
  return {name, bytes != 0 ? access::locate(given.subspan(0, bytes)) : location{}};
}

void check_aligned(const operand& items, std::size_t alignment) {
  if (items.place.size == 0 || start_of(items.place) % alignment == 0) return;
  throw invalid_argument(std::string(items.name) + " is not aligned to " +
                         std::to_string(alignment) + " bytes, as the items of this scan must be");
}

void check_apart(const operand& one, const operand& other, bool may_be_equal) {
  const location& a = one.place;
  const location& b = other.place;
  if (a.size == 0 || b.size == 0 || a.base->address_space() != b.base->address_space()) return;
  const std::size_t shared = excess(std::min(start_of(a) + a.size, start_of(b) + b.size),
                                    std::max(start_of(a), start_of(b)));
  if (shared == 0 || (may_be_equal && shared == a.size)) return;
  throw invalid_argument(std::string(one.name) + " of " + std::to_string(a.size) + " bytes and " +
                         other.name + " of " + std::to_string(b.size) + " bytes overlap by " +
                         std::to_string(shared) +
                         "; a scan's output may be exactly its input, and all else must be apart");
}

/// Leaves out the room that `scan_workspace_bytes` has added for this.
location aligned_part(location place) {
  if (place.size == 0) return place;
  place.offset += round_up(start_of(place), workspace_alignment) - start_of(place);
  place.size -= workspace_alignment;
  return place;
}

}  // namespace

std::size_t scan_workspace_bytes(const scan_engine& engine, std::size_t count) noexcept {
  return count <= small_scan_items ? 0 : engine.workspace_bytes(count) + workspace_alignment;
}

void run_scan(const scan_engine& engine, const scan_request& request, span workspace,
              const stream& on) {
  stream_state& queue = access::state(on);
  if (&queue.device() != &access::state(engine.owner())) {
    refuse_device("the scan", access::state(engine.owner()), queue.device());
  }
  const std::size_t count = request.count;
  const item_layout item = engine.item();
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(count, item.bytes, &bytes)) bytes = SIZE_MAX;

  const auto take = [&](const char* name, span given, std::size_t needed) {
    return take_operand(name, given, needed, engine, count);
  };
  const operand in = take("the input", request.in, bytes);
  const operand out = take("the output", request.out, bytes);
  const operand total = take("the total", request.total, request.total.empty() ? 0 : item.bytes);
  const operand room = take("the workspace", workspace, scan_workspace_bytes(engine, count));
  check_apart(in, out, true);
  for (const operand& each : {in, out, total}) {
    check_aligned(each, item.alignment);
    check_apart(each, room, false);
  }
  check_apart(in, total, false);
  check_apart(out, total, false);

  if (count == 0 && request.total.empty()) return;
  if (request.initial == nullptr && (count == 0 || !request.inclusive)) {
    throw invalid_argument(std::string(count == 0 ? "the total of no items" : "an exclusive scan") +
                           " needs an initial value, since weir cannot know your operator's");
  }
  scan_job job{{},
               in.place,
               out.place,
               total.place,
               aligned_part(room.place),
               count,
               request.inclusive,
               request.initial != nullptr};
  if (job.has_initial) std::memcpy(&job.initial, request.initial, item.bytes);
  engine.enqueue(job, queue);
}

}  // namespace weir::detail
