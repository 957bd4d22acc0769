// Which frame of a stack is the call site.

#include <algorithm>
#include <initializer_list>

#include <fmt/core.h>

#include "trace/read/history.hpp"

namespace weir::detail {
namespace {

constexpr std::string_view backward_prefix = "torch::autograd::generated::";
/// C++ names can fill a page.
constexpr std::size_t longest_part = 4096;

}  // namespace

stack_table::owner stack_table::owner_of(std::string_view file, std::string_view name) {
  std::string path = fmt::format("/{}", file);
  std::replace(path.begin(), path.end(), '\\', '/');
  const auto has = [&](std::initializer_list<std::string_view> parts) {
    return std::any_of(parts.begin(), parts.end(),
                       [&](auto part) { return path.find(part) != std::string::npos; });
  };
  const auto ends = [&](std::initializer_list<std::string_view> endings) {
    return std::any_of(endings.begin(), endings.end(),
                       [&](auto end) { return path.ends_with(end); });
  };
  if (name.starts_with(backward_prefix) && name.find("::apply(") != std::string_view::npos) {
    return owner::backward_pass;
  }
  if (file.empty() || has({".so."}) ||
      ends({"??", ".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".tcc", ".inc", ".S",
            ".o", ".so", ".dll", "<invalid>", "<artificial>"})) {
    return owner::native;
  }
  if (has({"/torch/", "/torch_npu/", "/torchinductor_", "<eval_with_key>", "<frozen "})) {
    return owner::framework;
  }
  return has({"/site-packages/", "/dist-packages/", "/lib/python3", "/Lib/", "/cpython-"})
             ? owner::library
             : owner::user;
}

std::uint32_t stack_table::add_frame(std::string_view file, std::int64_t line,
                                     std::string_view name) {
  file = file.substr(0, longest_part);
  name = name.substr(0, longest_part);
  const owner whose = owner_of(file, name);
  std::string text = whose == owner::backward_pass || file.empty() || file == "??"
                         ? std::string(name)
                         : fmt::format("{}:{} {}", file, line, name);
  const auto [known, is_new] = frame_ids_.try_emplace(text, frames_.size());
  if (is_new) {
    frames_.push_back(std::move(text));
    owners_.push_back(whose);
  }
  return known->second;
}

stack_id stack_table::add_stack(const std::vector<std::uint32_t>& frames) {
  if (frames.empty()) return 0;
  const auto [known, is_new] = stack_ids_.try_emplace(frames, stacks_.size());
  if (is_new) stacks_.push_back({choose_site(frames), frames});
  return known->second;
}

stack_id stack_table::add_label(std::string_view label) {
  if (label.empty()) return 0;
  const auto [known, is_new] = label_ids_.try_emplace(std::string(label));
  if (is_new) {
    const std::uint32_t frame = add_frame("", 0, label);
    owners_[frame] = owner::user;
    known->second = add_stack({frame});
  }
  return known->second;
}

site_id stack_table::choose_site(const std::vector<std::uint32_t>& frames) {
  const std::uint32_t best = *std::min_element(
      frames.begin(), frames.end(), [&](auto a, auto b) { return owners_[a] < owners_[b]; });
  std::string name = frames_[best];
  if (owners_[best] == owner::native) name = "(native code only)";
  if (owners_[best] == owner::backward_pass) {
    name = "(backward pass) " +
           name.substr(backward_prefix.size(), name.find("::apply(") - backward_prefix.size());
  }
  const auto [known, is_new] = site_ids_.try_emplace(name, sites_.size());
  if (is_new) sites_.push_back(std::move(name));
  return known->second;
}

}  // namespace weir::detail
