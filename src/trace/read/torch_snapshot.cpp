// PyTorch memory snapshots: the allocator's state at the dump, and the events that led up to it.

#include <algorithm>
#include <bit>

#include "core/sizes.hpp"
#include "trace/read/readers.hpp"
#include "trace/read/snapshot.hpp"

namespace weir::detail {
namespace {

using values = std::span<const plain_data::value>;

struct surveyed_device {
  values entries;
  std::vector<snapshot_record> segments;
};

struct survey {
  std::map<std::int64_t, surveyed_device> devices;
  device_counts allocations;  // of those with entries
  bool completes_frees = false;
};

survey survey_devices(const plain_data& data, std::size_t file_bytes, bool state_is_enough) {
  // `torch.cuda.memory_snapshot()` gives only the list of segments.
  const auto bare = data.list(data.root());
  const auto segments = bare ? bare : data.list(data.member(data.root(), "segments"));
  if (!segments ||
      (bare && !bare->empty() && !snapshot_record{data, bare->front()}.find("total_size"))) {
    throw bad_trace(R"(not a memory snapshot, which has "segments" and "device_traces")");
  }
  const values devices = snapshot_record{data, data.root()}.list("device_traces");
  survey found;
  std::size_t all_entries = 0;
  for (std::int64_t device = 0; device < std::ssize(devices); ++device) {
    const auto entries = data.list(devices[static_cast<std::size_t>(device)]);
    if (!entries) refuse_member("device_traces", "a list of lists");
    if (entries->empty()) continue;
    all_entries += entries->size();
    if (all_entries > file_bytes) throw bad_trace("the devices of the snapshot share one history");
    found.devices[device].entries = *entries;
    std::size_t& allocations = found.allocations[device];
    for (const plain_data::value entry : *entries) {
      const std::string_view action = snapshot_record{data, entry}.action();
      if (action == "alloc") ++allocations;
      found.completes_frees |= action == "free_completed";
    }
  }
  for (const plain_data::value each : *segments) {
    const snapshot_record segment{data, each};
    found.devices[segment.integer("device")].segments.push_back(segment);
    if (state_is_enough) found.allocations.try_emplace(segment.integer("device"));
  }
  if (found.allocations.empty()) {
    throw bad_trace(
        "the snapshot has no trace entries; call torch.cuda.memory._record_memory_history() "
        "before the run");
  }
  return found;
}

/// The figures are what held at the dump. The text adds what they leave out.
torch_settings settings_of(const snapshot_record& listed) {
  torch_settings found;
  try {
    found = torch_settings::parse(listed.text("PYTORCH_CUDA_ALLOC_CONF"));
  } catch (const invalid_argument&) {
    found = {};  // a newer PyTorch's; the report says how well the model does without it
  }
  if (const auto on = listed.find("expandable_segments")) found.expandable_segments = *on != 0;
  if (const auto most = listed.find("max_split_size"); most > 0)
    found.max_split_bytes = at_least_zero(most.value_or(0));
  const plain_data& data = listed.data;
  if (const double share =
          data.real(data.member(listed.self, "garbage_collection_threshold")).value_or(0);
      share > 0 && share < 1) {
    found.collection_threshold = share;
  }
  const snapshot_record divisions{data, data.member(listed.self, "roundup_power2_divisions")};
  for (std::size_t i = 0; i < found.power2_divisions.size(); ++i) {
    const auto count =
        static_cast<std::uint32_t>(divisions.find(std::to_string(1 << i)).value_or(0));
    if (std::has_single_bit(count)) found.power2_divisions.at(i) = count;
  }
  return found;
}

class device_reader {
 public:
  device_reader(bool completes_frees, history* details, std::size_t file_bytes)
      : free_action_(completes_frees ? "free_completed" : "free_requested"),
        builder_(trace_format::torch_snapshot, details) {
    if (details != nullptr) details_.emplace(*details, builder_, file_bytes);
  }

  trace read(const plain_data& data, const surveyed_device& device) {
    for (const plain_data::value each :
         snapshot_record{data, data.root()}.list("external_annotations")) {
      const snapshot_record note{data, each};
      if (!details_ || note.text("stage") != "START") continue;
      builder_.add_annotation(note.text("name"), seconds_of(note).value_or(0));
    }
    for (const plain_data::value entry : device.entries) read_entry({data, entry});
    if (details_) details_->recover_start(device.segments);
    trace made = builder_.finish();
    std::int64_t at_the_dump = 0;
    for (const snapshot_record& segment : device.segments) {
      at_the_dump = add_bytes(at_the_dump, segment.size("total_size"));
    }
    made.bytes_at_start = add_bytes(at_the_dump, -growth_);
    made.recorded_peak_reserved_bytes = add_bytes(made.bytes_at_start, peak_growth_);
    return made;
  }

 private:
  static recorded_stream stream_of(const snapshot_record& entry) {
    return {static_cast<std::uint64_t>(entry.find("stream").value_or(0))};
  }

  static std::optional<double> seconds_of(const snapshot_record& entry) {
    const auto time = entry.find("time_us");
    return time ? std::optional(static_cast<double>(*time) * 1e-6) : std::nullopt;
  }

  void read_entry(const snapshot_record& entry) {
    const std::string_view action = entry.action();
    if (const auto time = details_ ? seconds_of(entry) : std::nullopt) builder_.set_time(time);
    if (action == "alloc") {
      builder_.allocate(entry.handle("addr"), entry.size("size"), {entry.handle("stream")},
                        details_ ? details_->stack_of(entry) : 0);
    } else if (action == "free_completed" || action == "free_requested") {
      read_free(entry, action == free_action_);
    } else if (action == "oom") {
      read_failure(entry);
    } else if (action == "segment_alloc" || action == "segment_map") {
      read_segment(entry, true, action == "segment_map");
    } else if (action == "segment_free" || action == "segment_unmap") {
      read_segment(entry, false, action == "segment_unmap");
    }
  }

  void read_free(const snapshot_record& entry, bool completes) {
    if (!details_ && !completes) return;
    const std::uint64_t address = entry.handle("addr");
    // The frames here are those of the free, so an older block's site is not known.
    if (details_ && !builder_.is_live(address)) {
      builder_.add_older(address, entry.size("size"), stream_of(entry), 0);
    }
    completes ? builder_.free(address) : builder_.give_back(address, false);
  }

  void read_failure(const snapshot_record& entry) {
    failed_request failed{.bytes = at_least_zero(entry.find("size").value_or(0)),
                          .stack = details_ ? details_->stack_of(entry) : 0};
    if (const auto left = entry.find("device_free")) failed.available_bytes = at_least_zero(*left);
    builder_.out_of_memory(failed, stream_of(entry));
  }

  void read_segment(const snapshot_record& entry, bool taken, bool in_pages) {
    const std::int64_t bytes = entry.size("size");
    growth_ = add_bytes(growth_, taken ? bytes : -bytes);
    peak_growth_ = std::max(peak_growth_, growth_);
    if (!details_) return;
    builder_.change_holding({0, entry.handle("addr"), at_least_zero(bytes), 0, taken, in_pages,
                             details_->pool_of(entry, "pool_id"), details_->stack_of(entry)},
                            stream_of(entry));
  }

  std::string_view free_action_;
  trace_builder builder_;
  std::optional<snapshot_details> details_;
  std::int64_t growth_ = 0;  // of the reserved bytes, since the first entry
  std::int64_t peak_growth_ = 0;
};

}  // namespace

trace read_torch_snapshot(const plain_data& data, std::size_t file_bytes,
                          const read_options& options) {
  const survey found = survey_devices(data, file_bytes, options.purpose == reading_for::footprint);
  return read_one_device(found.allocations, options, [&](std::int64_t device, history* details) {
    trace made = device_reader(found.completes_frees, details, file_bytes)
                     .read(data, found.devices.at(device));
    if (details == nullptr) return made;
    name_empty_stacks(*details);
    const snapshot_record listed{data, data.member(data.root(), "allocator_settings")};
    torch_settings settings = settings_of(listed);
    details->in_pages = settings.expandable_segments |= details->in_pages;
    // weir marks its own snapshots: in release 0.2 by the first, and since by the second.
    const bool is_weirs =
        listed.text("PYTORCH_CUDA_ALLOC_CONF").starts_with("backend:weir") ||
        data.real(data.member(listed.self, "garbage_collection_threshold")) == -1.0;
    if (!is_weirs) details->settings = settings;
    details->granule = 512;
    details->could_use_pages = true;
    return made;
  });
}

}  // namespace weir::detail
