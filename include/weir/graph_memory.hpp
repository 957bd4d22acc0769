#pragma once

#include <memory>

#include <weir/api.h>

namespace weir {

namespace detail {
class graph_owner;
struct access;
}  // namespace detail

/// Lets graphs that never run at once share their temporary memory. Name it in the capture of each.
/// A launch of one may then overwrite any block that was allocated in the capture of another.
///
/// Copies refer to the same memory. It goes back to the pools that it came from when the last copy
/// is gone, and every such graph is destroyed and has run to its end.
class WEIR_API graph_memory {
 public:
  graph_memory();
  // There is no move, so that it is never empty.
  graph_memory(const graph_memory&) = default;
  graph_memory& operator=(const graph_memory&) = default;
  ~graph_memory() = default;

 private:
  friend struct detail::access;

  std::shared_ptr<detail::graph_owner> state_;
};

}  // namespace weir
