#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

#include <weir/api.h>
#include <weir/detail/select_core.hpp>
#include <weir/workspace.hpp>

namespace weir {

struct select_options {
  /// As for a scan: a count on the device, of 4 or 8 bytes, that holds if it is less.
  span count{};
  /// On `cpu`, the most threads to use; 0 for one on each core.
  unsigned threads = 0;
};

/// Compacts flagged items, in their order. It never allocates and never waits. Copies refer to the
/// same kernels, and any thread may use them.
class selector {
 public:
  /// Loads the kernels, which serve every type of item.
  explicit selector(const device& owner) : engine_(detail::load_select(owner)) {}

  explicit selector(detail::select_handle engine) : engine_(std::move(engine)) {}

  // There is no move, so that a selector is never empty.
  selector(const selector&) = default;
  selector& operator=(const selector&) = default;
  ~selector() = default;

  /// 0 up to 16,384 items, and never less for a larger count.
  [[nodiscard]] std::size_t workspace_bytes(std::size_t count) const noexcept {
    return detail::select_workspace_bytes(*engine_, count);
  }

  /// Enqueues a copy to the start of `out` of those of the first `count` items whose byte in
  /// `flags` is not 0. What `out` has no room for is left out, and the rest of it is not touched.
  /// `selected` is an unsigned integer of 4 or 8 bytes, by its size, and gets how many are flagged.
  ///
  /// `temporary` and the refusals are as for a `weir::scan`, but no output may overlap anything.
  template <class T, class Temporary = span>
  void select(span in, span flags, span out, span selected, std::size_t count,
              Temporary&& temporary, const stream& on, const select_options& options = {}) const {
    static_assert(std::is_trivially_copyable_v<T>);
    run({in, flags, out, selected, options.count, count, detail::layout_of<T>, false,
         options.threads},
        temporary, on);
  }

  /// The same for the numbers from 0 on: `out` gets the position of each flag that is set.
  template <class Index, class Temporary = span>
  void select_indices(span flags, span out, span selected, std::size_t count, Temporary&& temporary,
                      const stream& on, const select_options& options = {}) const {
    static_assert(std::is_integral_v<Index> && (sizeof(Index) == 4 || sizeof(Index) == 8));
    run({span(), flags, out, selected, options.count, count, detail::layout_of<Index>, true,
         options.threads},
        temporary, on);
  }

 private:
  template <class Temporary>
  void run(const detail::select_request& request, Temporary& temporary, const stream& on) const {
    const detail::workspace_loan loan(temporary, workspace_bytes(request.count), on);
    detail::run_select(*engine_, request, loan.memory(), on);
  }

  detail::select_handle engine_;
};

}  // namespace weir
