#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace weir::detail {

/// Both are 0 where there is none.
using stack_id = std::uint32_t;
using site_id = std::uint32_t;

/// What a PyTorch program was doing, as far as a frame or a stack shows it.
enum class work : std::uint8_t {
  unknown,
  own_code,  ///< A frame that hides the frames around it, as an optimizer's closure does.
  making_weights,
  forward,
  backward,
  optimizer_step,
  making_optimizer_state,
};

struct call_stack {
  site_id site = 0;
  work doing = work::unknown;         ///< By the innermost frame that tells.
  bool in_backward = false;           ///< Also a forward pass that it runs again.
  std::vector<std::uint32_t> frames;  ///< From the innermost.
};

/// Call stacks and labels, each kept once.
class stack_table {
 public:
  /// A frame of Python or C++. A label is a frame with only a name.
  std::uint32_t add_frame(std::string_view file, std::int64_t line, std::string_view name);
  /// An operator, a module or an annotation of a profile.
  std::uint32_t add_span(std::string_view name, bool is_operator);
  stack_id add_stack(const std::vector<std::uint32_t>& frames);
  /// The label is its site, and the other stack tells what the program was doing.
  stack_id add_label(std::string_view label, stack_id inside = 0);
  /// What an empty stack stands for, if the others are a model's and have only Python frames: on a
  /// GPU, the backward pass runs on threads of its own.
  std::optional<stack_id> stack_of_backward_threads();
  /// Gives each stack of that site the site of a package's frame inside it, if it has one.
  void descend_from(site_id site);

  [[nodiscard]] const std::vector<call_stack>& stacks() const { return stacks_; }
  [[nodiscard]] const std::vector<std::string>& frames() const { return frames_; }
  [[nodiscard]] const std::vector<std::string>& sites() const { return sites_; }
  [[nodiscard]] bool is_native(std::uint32_t frame) const {
    return facts_[frame].whose == owner::native;
  }
  [[nodiscard]] site_id site_of(stack_id stack) const { return stacks_[stack].site; }
  /// Whether one of the stack's frames has one of these literals in its text.
  [[nodiscard]] bool mentions(stack_id stack, std::initializer_list<std::string_view> parts) const;
  [[nodiscard]] bool has_windows_paths() const { return has_windows_paths_; }
  /// Not on Windows, nor where a frame shows a GPU that is not NVIDIA's.
  [[nodiscard]] bool weir_could_serve() const { return !has_windows_paths() && !has_another_gpu_; }

 private:
  /// From the best name for a site to the worst.
  enum class owner : std::uint8_t {
    user,
    backward_pass,
    library,
    operation,
    annotation,
    framework,
    native
  };
  struct frame_facts {
    owner whose;
    work doing;
  };
  struct frames_hash {
    std::size_t operator()(const std::vector<std::uint32_t>& frames) const;
  };

  static owner owner_of(std::string_view path, std::string_view name);
  template <class Find>
  std::uint32_t frame_named(std::string text, Find find_facts);
  site_id site_at(std::uint32_t frame);

  std::vector<call_stack> stacks_{1};
  std::vector<std::string> frames_;
  std::vector<frame_facts> facts_;
  std::vector<std::string> sites_{"(no stack or label)"};
  std::unordered_map<std::string, std::uint32_t> frame_ids_;
  std::unordered_map<std::string, site_id> site_ids_;
  std::unordered_map<std::vector<std::uint32_t>, stack_id, frames_hash> stack_ids_;
  std::unordered_map<std::uint64_t, stack_id>
      labelled_;  // by the label's frame and the other stack
  mutable std::map<std::pair<stack_id, std::string_view>, bool> mentioned_;
  bool has_another_gpu_ = false;
  bool has_windows_paths_ = false;
};

}  // namespace weir::detail
