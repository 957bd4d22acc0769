// The `cpu` back end's native side. Each function throws `weir::invalid_argument` if it is given a
// stream or memory of another back end.
#pragma once

#include <cstddef>
#include <functional>
#include <future>
#include <memory>
#include <utility>

#include <weir/api.h>
#include <weir/span.hpp>
#include <weir/stream.hpp>

namespace weir::detail {

/// Unlike `std::function`, this can hold a callable that owns a buffer.
struct task {
  virtual ~task() = default;
  virtual void run() = 0;
};

template <class Callable>
struct task_of final : task {
  explicit task_of(Callable work) : work(std::move(work)) {}
  void run() override { work(); }
  Callable work;
};

WEIR_API void launch_task(const stream& on, std::unique_ptr<task> work);

}  // namespace weir::detail

namespace weir::cpu {

/// Enqueues `work()`, which runs on the stream's own thread. If it throws, later work still runs,
/// and the next `synchronize` throws a `weir::error` with the first such exception nested in it.
template <class Callable>
void launch(const stream& on, Callable work) {
  detail::launch_task(on, std::make_unique<detail::task_of<Callable>>(std::move(work)));
}

/// The address of the span's first byte; null for an empty buffer.
[[nodiscard]] WEIR_API void* pointer(span memory);

/// Hands a job to a queue that runs all its jobs, one at a time and in order. It must return
/// without running the job or waiting.
using executor = std::function<void(std::function<void()>)>;

/// A stream over the program's own queue. With eager fences, weir submits to it only inside calls
/// that name the stream and when a buffer is freed on it. Turn them off to promise that the queue
/// outlives every copy of the stream.
[[nodiscard]] WEIR_API stream adopt_stream(executor submit,
                                           stream_options options = {.eager_fences = true});

/// It is passed once the future is ready, whatever that holds.
[[nodiscard]] WEIR_API event adopt_event(std::shared_future<void> ready);
[[nodiscard]] WEIR_API std::shared_future<void> native(const event& point);

/// The memory must outlive the work that uses it.
[[nodiscard]] WEIR_API adopted_memory adopt_memory(void* address, std::size_t bytes);

}  // namespace weir::cpu
