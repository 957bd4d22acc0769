// What `weir::selector` needs from the library, without the type of its items. Not for users.
#pragma once

#include <cstddef>
#include <memory>

#include <weir/api.h>
#include <weir/detail/scan_core.hpp>

namespace weir::detail {

struct select_request {
  span in;
  span flags;
  span out;
  span selected;
  span counted;
  std::size_t count;
  item_layout item;
  bool indices;  ///< There is no input then.
  unsigned threads;
};

class select_engine;
using select_handle = std::shared_ptr<const select_engine>;

WEIR_API select_handle load_select(const device& owner,
                                   kernel_shape shape = kernel_shape::by_device);
WEIR_API std::size_t select_workspace_bytes(const select_engine& engine,
                                            std::size_t count) noexcept;
WEIR_API void run_select(const select_engine& engine, const select_request& request, span workspace,
                         const stream& on);

}  // namespace weir::detail
