// The `sim` back end: a simulated GPU that checks stream order. It stores only what is uploaded,
// and its streams run only when they are stepped or the host waits for them. Each function throws
// `weir::invalid_argument` if it is given a device or stream of another back end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <weir/api.h>
#include <weir/device.hpp>
#include <weir/graph_memory.hpp>
#include <weir/span.hpp>
#include <weir/stream.hpp>

namespace weir::detail {
class sim_graph;
}

namespace weir::sim {

struct options {
  std::size_t memory_bytes = std::size_t{1} << 50;
  /// A power of two from 256 B to 1 GiB, or 0 for a device without virtual memory.
  std::size_t page_bytes = std::size_t{2} << 20;
  /// Decides which stream `step` advances.
  std::uint64_t seed = 0;
  /// How many threads the device holds at once. A kernel's stack is reserved for each of them.
  std::size_t resident_threads = std::size_t{16} * 2048;
};

[[nodiscard]] WEIR_API device make_device(const options& chosen = {});

struct kernel {
  std::size_t stack_bytes = 0;  ///< For each thread.
};

/// Enqueues a kernel that reads some spans and zeroes others. As a real driver does, it first takes
/// device memory for a stack that is larger than any before, and throws `weir::error` without it.
WEIR_API void launch(const stream& on, const std::vector<span>& reads,
                     const std::vector<span>& writes, kernel launched = {});

/// Commands that can run again and again. Copies refer to the same ones.
class graph {
  friend struct detail::access;

  std::shared_ptr<detail::sim_graph> state_;
};

/// As a capture on CUDA, in a `capture_scope`: what `record` enqueues on `origin`, and on the
/// streams that wait for it, goes into the graph and does not run.
[[nodiscard]] WEIR_API graph capture(const stream& origin, const std::function<void()>& record,
                                     const graph_memory& shared = {});
WEIR_API void replay(const stream& on, const graph& captured);

/// As `weir::cuda::reserve_stacks`.
WEIR_API stack_reservation reserve_stacks(const device& owner, const std::vector<kernel>& kernels,
                                          const std::function<void()>& warm_up = nullptr);

/// Runs one command of one stream. Returns false if there was none to run.
WEIR_API bool step(const device& owner);

/// What went wrong in the commands that have run: two accesses to one byte that nothing orders,
/// an access to memory that was given back or sleeps, a graph's access to what a pool has handed
/// out again, a span from before its buffer moved, or a call on a destroyed queue. The first 100
/// are kept.
[[nodiscard]] WEIR_API std::vector<std::string> faults(const device& owner);

/// Lets `calls_before` more driver calls pass, and fails the one after them.
WEIR_API void fail_call(const device& owner, std::size_t calls_before);

/// A queue of the program's own. As with real drivers, a destroyed queue's handle is used again.
enum class queue_handle : std::uint32_t {};
[[nodiscard]] WEIR_API queue_handle create_queue(const device& owner);
WEIR_API void destroy_queue(const device& owner, queue_handle queue);

/// With eager fences, weir uses the handle only inside calls that name the stream and when a buffer
/// is freed on it. Turn them off to promise that the queue outlives every copy of the stream.
[[nodiscard]] WEIR_API stream adopt_stream(const device& owner, queue_handle queue,
                                           stream_options options = {.eager_fences = true});

/// Memory that the program took from the driver itself, behind the back of every pool.
[[nodiscard]] WEIR_API adopted_memory adopt_memory(const device& owner, std::size_t bytes);

}  // namespace weir::sim
