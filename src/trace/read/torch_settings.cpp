#include "trace/read/torch_settings.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <vector>

#include <fmt/format.h>

#include <weir/error.hpp>

#include "core/numbers.hpp"

namespace weir::detail {
namespace {

/// Calls `read(key, value)` for each of "key:value,key:[...]".
template <class Read>
void for_each_setting(std::string_view text, Read read) {
  while (!text.empty()) {
    const std::size_t colon = std::min(text.find(':'), text.size() - 1);
    const bool is_list = text.substr(colon + 1).starts_with('[');
    const std::string_view whole = text.substr(0, text.find(',', is_list ? text.find(']') : 0));
    if (whole.size() <= colon + 1 || !read(whole.substr(0, colon), whole.substr(colon + 1))) {
      throw invalid_argument(
          fmt::format(R"("{}" is not a setting that the model of PyTorch's allocator has; )"
                      "write one as expandable_segments:True or max_split_size_mb:512",
                      whole));
    }
    text.remove_prefix(std::min(whole.size() + 1, text.size()));
  }
}

bool read_mib(std::string_view text, std::uint64_t least, std::uint64_t& bytes) {
  bytes = parse_number<std::uint32_t>(text).value_or(0) * mib;
  return bytes >= least;
}

bool read_share(std::string_view text, double& share) {
  const std::string ended(text);
  char* end = nullptr;
  share = std::strtod(ended.c_str(), &end);
  return *end == '\0' && share > 0 && share <= 1;
}

bool read_divisions(std::string_view text, std::array<std::uint32_t, 16>& all) {
  const auto set_from = [&](std::size_t first, std::string_view count) {
    const auto divisions = parse_number<std::uint32_t>(count);
    if (!divisions || std::popcount(*divisions) > 1) return false;
    std::fill(all.begin() + static_cast<std::ptrdiff_t>(first), all.end(), *divisions);
    return true;
  };
  if (!text.starts_with('[') || !text.ends_with(']')) return set_from(0, text);
  // A count for a size holds from that size on, but the first holds below it too.
  std::size_t next = 0;
  for_each_setting(text.substr(1, text.size() - 2), [&](auto size, auto count) {
    if (size == ">") return set_from(next, count);
    const std::uint32_t size_mib = parse_number<std::uint32_t>(size).value_or(0);
    if (!std::has_single_bit(size_mib)) return false;
    const auto index =
        std::min(static_cast<std::size_t>(std::countr_zero(size_mib)), all.size() - 1);
    const auto before = all;
    if (!set_from(next == 0 ? 0 : index, count)) return false;
    next = index + 1;
    std::copy(before.begin() + static_cast<std::ptrdiff_t>(next), before.end(),
              all.begin() + static_cast<std::ptrdiff_t>(next));
    return true;
  });
  return true;
}

}  // namespace

torch_settings torch_settings::parse(std::string_view text) {
  std::string tight(text);
  std::erase(tight, ' ');
  torch_settings made;
  for_each_setting(tight, [&](std::string_view key, std::string_view value) {
    if (key == "expandable_segments") {
      made.expandable_segments = value == "True";
      return value == "True" || value == "False";
    }
    if (key == "max_split_size_mb") return read_mib(value, 20 * mib, made.max_split_bytes);
    if (key == "max_non_split_rounding_mb")
      return read_mib(value, 20 * mib, made.max_non_split_rounding_bytes);
    if (key == "large_segment_size_mb") return read_mib(value, 11 * mib, made.large_segment_bytes);
    if (key == "roundup_power2_divisions") return read_divisions(value, made.power2_divisions);
    if (key == "garbage_collection_threshold") return read_share(value, made.collection_threshold);
    if (key == "per_process_memory_fraction") return read_share(value, made.memory_fraction);
    // These change nothing in where device memory goes.
    return key.starts_with("pinned_") || key.starts_with("release_lock_on_") ||
           key == "graph_capture_record_stream_reuse" || (key == "backend" && value == "native");
  });
  return made;
}

std::string torch_settings::text() const {
  const torch_settings usual;
  std::vector<std::string> parts;
  if (expandable_segments) parts.emplace_back("expandable_segments:True");
  for (const auto& [key, size] :
       {std::pair("max_split_size_mb", &torch_settings::max_split_bytes),
        {"max_non_split_rounding_mb", &torch_settings::max_non_split_rounding_bytes},
        {"large_segment_size_mb", &torch_settings::large_segment_bytes}}) {
    if (this->*size != usual.*size) parts.push_back(fmt::format("{}:{}", key, this->*size / mib));
  }
  if (std::ranges::count(power2_divisions, power2_divisions[0]) != std::ssize(power2_divisions)) {
    std::vector<std::string> each;
    for (const std::uint32_t count : power2_divisions)
      each.push_back(fmt::format("{}:{}", std::size_t{1} << each.size(), count));
    parts.push_back(fmt::format("roundup_power2_divisions:[{}]", fmt::join(each, ",")));
  } else if (power2_divisions[0] != 0) {
    parts.push_back(fmt::format("roundup_power2_divisions:{}", power2_divisions[0]));
  }
  if (collection_threshold > 0)
    parts.push_back(fmt::format("garbage_collection_threshold:{}", collection_threshold));
  if (memory_fraction < 1)
    parts.push_back(fmt::format("per_process_memory_fraction:{}", memory_fraction));
  return fmt::format("{}", fmt::join(parts, ","));
}

}  // namespace weir::detail
