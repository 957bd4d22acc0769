#include "trace/read/snapshot.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/address_ranges.hpp"

namespace weir::detail {

void refuse_member(std::string_view key, std::string_view expected) {
  throw bad_trace(fmt::format(R"(in the snapshot, "{}" is missing or not {})", key, expected));
}

std::int64_t snapshot_record::integer(std::string_view key) const {
  if (const auto found = find(key)) return *found;
  refuse_member(key, "a 64-bit integer");
}

std::int64_t snapshot_record::size(std::string_view key) const {
  const std::int64_t bytes = integer(key);
  if (bytes < 0) refuse_member(key, "a size");
  return bytes;
}

std::string_view snapshot_record::action() const {
  if (const auto found = data.text(data.member(self, "action"))) return *found;
  refuse_member("action", "a text");
}

stack_id snapshot_details::stack_of(const snapshot_record& record) {
  const auto listed = record.list("frames");
  if (listed.empty()) return 0;
  const auto [stack, is_new] =
      stacks_.try_emplace(record.data.member(record.self, "frames").index());
  if (!is_new) return stack->second;
  std::vector<std::uint32_t> frames;
  for (const pickle::value each : listed) {
    if (each.is() != pickle::kind::dictionary) continue;
    const auto [frame, is_new_frame] = frames_.try_emplace(each.index());
    if (is_new_frame) {
      const snapshot_record read{record.data, each};
      frame->second = into_.stacks.add_frame(read.text("filename"), read.find("line").value_or(0),
                                             read.text("name"));
    }
    frames.push_back(frame->second);
  }
  return stack->second = into_.stacks.add_stack(frames);
}

void snapshot_details::add_blocks(const snapshot_record& segment, recorded_stream owner) {
  const auto blocks = segment.list("blocks");
  if (blocks.size() > work_left_)
    throw bad_trace("the segments of the snapshot share their blocks");
  work_left_ -= blocks.size();
  std::uint64_t next = segment.handle("address");
  for (const pickle::value each : blocks) {
    const snapshot_record block{segment.data, each};
    const std::uint64_t address = block.find("address") ? block.handle("address") : next;
    const std::int64_t extent = block.size("size");
    next = address + static_cast<std::uint64_t>(extent);
    if (block.text("state") == "inactive") continue;
    into_.last_extents[address] = static_cast<std::uint64_t>(extent);
    if (builder_.is_live(address)) continue;
    // The older layout has the frames in a list of the block's uses.
    const auto uses = block.list("history");
    const snapshot_record origin = uses.empty() ? block : snapshot_record{block.data, uses.front()};
    builder_.add_older(address,
                       block.find("requested_size") ? block.size("requested_size") : extent, owner,
                       stack_of(origin));
    if (block.text("state").ends_with("_free")) builder_.give_back(address, true);
  }
}

void snapshot_details::recover_start(const std::vector<snapshot_record>& segments) {
  using owned = std::pair<std::uint16_t, bool>;  // the stream, and whether it is expandable
  address_ranges<owned> held;
  for (const snapshot_record& segment : segments) {
    if (!segment.find("address")) return;
    const recorded_stream owner{static_cast<std::uint64_t>(segment.find("stream").value_or(0))};
    const std::uint64_t start = segment.handle("address");
    const bool expandable = segment.find("is_expandable").value_or(0) != 0;
    held.add(start, start + static_cast<std::uint64_t>(segment.size("total_size")),
             {builder_.queue_of(owner), expandable}, false);
    into_.in_pages |= expandable;
    add_blocks(segment, owner);
  }
  std::for_each(into_.holdings.rbegin(), into_.holdings.rend(), [&](const holding_change& each) {
    const std::uint64_t end = each.address + each.bytes;
    if (each.taken) held.remove(each.address, end);
    if (!each.taken) held.add(each.address, end, {each.stream, each.in_pages}, false);
    into_.in_pages |= each.in_pages;
  });
  std::vector<holding_change> at_start;
  for (const auto& [start, each] : held.by_start()) {
    at_start.push_back({0, start, each.end - start, each.tag.first, true, each.tag.second});
  }
  into_.holdings.insert(into_.holdings.begin(), at_start.begin(), at_start.end());
  into_.knows_holdings = true;
}

}  // namespace weir::detail
