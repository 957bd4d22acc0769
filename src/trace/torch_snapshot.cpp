// PyTorch memory snapshots: the allocator's state at the dump, and the events that led up to it.

#include <algorithm>

#include <fmt/core.h>

#include "trace/builder.hpp"
#include "trace/pickle.hpp"
#include "trace/readers.hpp"

namespace weir::detail {
namespace {

using value = pickle::value;
using values = std::span<const value>;

[[noreturn]] void refuse_member(std::string_view key, std::string_view expected) {
  throw bad_trace(fmt::format(R"(in the snapshot, "{}" is missing or not {})", key, expected));
}

std::int64_t integer(const pickle& data, value record, std::string_view key) {
  if (const auto found = data.integer(data.member(record, key))) return *found;
  refuse_member(key, "a 64-bit integer");
}

std::uint64_t handle(const pickle& data, value record, std::string_view key) {
  return static_cast<std::uint64_t>(integer(data, record, key));
}

std::int64_t size(const pickle& data, value record, std::string_view key) {
  const std::int64_t bytes = integer(data, record, key);
  if (bytes < 0) refuse_member(key, "a size");
  return bytes;
}

std::string_view action_of(const pickle& data, value entry) {
  if (const auto found = data.text(data.member(entry, "action"))) return *found;
  refuse_member("action", "a text");
}

struct survey {
  std::size_t device = 0;  // the first of those with the most allocations
  values entries;
  std::size_t devices_with_entries = 0;
  bool completes_frees = false;
};

survey survey_devices(const pickle& data, values devices, std::size_t file_bytes) {
  survey found;
  std::size_t most = 0;
  std::size_t all_entries = 0;
  for (std::size_t device = 0; device < devices.size(); ++device) {
    const auto entries = data.list(devices[device]);
    if (!entries) refuse_member("device_traces", "a list of lists");
    if (entries->empty()) continue;
    all_entries += entries->size();
    if (all_entries > file_bytes) throw bad_trace("the devices of the snapshot share one history");
    std::size_t allocations = 0;
    for (const value entry : *entries) {
      const std::string_view action = action_of(data, entry);
      if (action == "alloc") ++allocations;
      found.completes_frees |= action == "free_completed";
    }
    if (found.devices_with_entries++ == 0 || allocations > most) {
      most = allocations;
      found.device = device;
      found.entries = *entries;
    }
  }
  if (found.devices_with_entries == 0) {
    throw bad_trace(
        "the snapshot has no trace entries; call torch.cuda.memory._record_memory_history() "
        "before the run");
  }
  return found;
}

}  // namespace

trace read_torch_snapshot(std::string_view pickle_bytes) {
  const pickle data(pickle_bytes);
  const auto segments = data.list(data.member(data.root(), "segments"));
  const auto devices = data.list(data.member(data.root(), "device_traces"));
  if (!segments || !devices) {
    throw bad_trace(R"(a pickle, but not a memory snapshot with "segments" and "device_traces")");
  }
  const survey chosen = survey_devices(data, *devices, pickle_bytes.size());
  const std::string_view free_action = chosen.completes_frees ? "free_completed" : "free_requested";

  trace_builder builder(trace_format::torch_snapshot);
  std::int64_t growth = 0;  // of the reserved bytes, since the first entry
  std::int64_t peak_growth = 0;
  for (const value entry : chosen.entries) {
    const std::string_view action = action_of(data, entry);
    if (action == "alloc") {
      builder.allocate(handle(data, entry, "addr"), size(data, entry, "size"),
                       {handle(data, entry, "stream")});
    } else if (action == free_action) {
      builder.free(handle(data, entry, "addr"));
    } else if (action == "oom") {
      builder.out_of_memory();
    } else if (action == "segment_alloc" || action == "segment_map") {
      growth = add_bytes(growth, size(data, entry, "size"));
      peak_growth = std::max(peak_growth, growth);
    } else if (action == "segment_free" || action == "segment_unmap") {
      growth = add_bytes(growth, -size(data, entry, "size"));
    }
  }

  trace read = builder.finish();
  read.device = static_cast<std::int64_t>(chosen.device);
  read.other_devices = chosen.devices_with_entries - 1;
  std::int64_t at_the_dump = 0;
  for (const value segment : *segments) {
    if (integer(data, segment, "device") != read.device) continue;
    at_the_dump = add_bytes(at_the_dump, size(data, segment, "total_size"));
  }
  read.bytes_at_start = add_bytes(at_the_dump, -growth);
  read.recorded_peak_reserved_bytes = add_bytes(read.bytes_at_start, peak_growth);
  return read;
}

}  // namespace weir::detail
