#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include <weir/api.h>
#include <weir/scratchpad.hpp>
#include <weir/stream.hpp>

namespace weir {

namespace detail {

/// Tells types apart in a program without RTTI.
struct type_tag {
  const char* (*signature)();
};

template <class Kernel>
const char* signature_with() {
  return __PRETTY_FUNCTION__;
}

template <class Kernel>
inline constexpr type_tag tag_of{&signature_with<Kernel>};

}  // namespace detail

/// Where a kernel runs, and where its temporary memory comes from.
class WEIR_API kernel_context {
 public:
  /// With no stream, for kernels that use only the host. Forgetting the stream is then an error,
  /// and never some default stream.
  kernel_context() = default;
  explicit kernel_context(const weir::stream& on, const scratch_pools& from = {}) noexcept
      : stream_(on), pools_(from) {}
  /// On the scratchpad's stream. Kernels use that scratchpad, and what they take stays in it.
  explicit kernel_context(scratchpad& brought) noexcept : scratch_(&brought) {}

  /// Throws `weir::invalid_argument` if there is none.
  [[nodiscard]] const weir::stream& stream() const;
  /// A context that a manager passes to a kernel always has one; others throw in the same way.
  [[nodiscard]] scratchpad& scratch() const {
    if (scratch_ == nullptr) refuse_scratch();
    return *scratch_;
  }

 private:
  friend class kernel_manager;

  [[noreturn]] static void refuse_scratch();

  /// Calls `use(context)` with a context that has a scratchpad. This one is not touched.
  template <class Use>
  decltype(auto) with_scratch(Use use) const {  // NOLINT(modernize-use-nodiscard): it may be void
    if (scratch_ != nullptr) return use(*this);
    scratchpad fresh = stream_ ? scratchpad(*stream_, pools_) : scratchpad();
    return use(kernel_context(fresh));
  }

  std::optional<weir::stream> stream_;
  scratch_pools pools_;
  scratchpad* scratch_ = nullptr;
};

/// Numbered instances of kernels, each of any class that has `run(const kernel_context&, ...)` and
/// perhaps `setup` of the same form. Different instances may be used from different threads at
/// once.
///
/// An index that is out of range, or whose instance has another type, is `weir::invalid_argument`.
class WEIR_API kernel_manager {
 public:
  explicit kernel_manager(std::size_t instances = 0) : slots_(instances) {}

  [[nodiscard]] std::size_t size() const noexcept { return slots_.size(); }
  /// Those that stay keep their addresses. No other thread may use the manager meanwhile.
  void resize(std::size_t instances) { slots_.resize(instances); }

  /// Makes it from `arguments` on first use; later they are ignored. A kernel without a default
  /// constructor must be made in this way before its `setup` or `run`.
  template <class Kernel, class... Arguments>
  Kernel& instance(std::size_t index, Arguments&&... arguments) {
    if (index >= slots_.size()) refuse_index(index);
    slot& at = slots_[index];
    if constexpr (sizeof...(Arguments) != 0 || std::is_default_constructible_v<Kernel>) {
      if (!at.kernel) {
        at = {std::make_shared<Kernel>(std::forward<Arguments>(arguments)...),
              &detail::tag_of<Kernel>};
      }
    }
    if (at.type != &detail::tag_of<Kernel>) check_type(index, detail::tag_of<Kernel>);
    return *static_cast<Kernel*>(at.kernel.get());
  }

  // Each passes on what the kernel returns or throws. Unless the context brings a scratchpad, the
  // kernel gets a fresh one, which is freed in stream order when it returns.

  template <class Kernel, class... Arguments>
  decltype(auto) setup(std::size_t index, const kernel_context& context, Arguments&&... arguments) {
    auto& kernel = instance<Kernel>(index);
    return context.with_scratch([&](const kernel_context& inner) -> decltype(auto) {
      return kernel.setup(inner, std::forward<Arguments>(arguments)...);
    });
  }

  template <class Kernel, class... Arguments>
  decltype(auto) run(std::size_t index, const kernel_context& context, Arguments&&... arguments) {
    auto& kernel = instance<Kernel>(index);
    return context.with_scratch([&](const kernel_context& inner) -> decltype(auto) {
      return kernel.run(inner, std::forward<Arguments>(arguments)...);
    });
  }

  kernel_manager(const kernel_manager&) = delete;
  kernel_manager& operator=(const kernel_manager&) = delete;
  kernel_manager(kernel_manager&&) noexcept = default;
  kernel_manager& operator=(kernel_manager&&) noexcept = default;
  ~kernel_manager() = default;

 private:
  struct slot {
    std::shared_ptr<void> kernel;
    const detail::type_tag* type = nullptr;
  };

  [[noreturn]] void refuse_index(std::size_t index) const;
  void check_type(std::size_t index, const detail::type_tag& asked) const;

  std::vector<slot> slots_;
};

}  // namespace weir
