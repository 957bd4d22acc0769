#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <weir/api.h>
#include <weir/buffer.hpp>
#include <weir/device.hpp>
#include <weir/recording.hpp>
#include <weir/sharing.hpp>
#include <weir/span.hpp>
#include <weir/spill.hpp>
#include <weir/stream.hpp>

namespace weir {

namespace detail {
class recording_switch;
class sleep_state;
struct pool_extras;
class spill_state;
}  // namespace detail

/// Keeping too much resident starves the rest of the machine, so both limits always apply.
struct keep_limits {
  std::size_t bytes = 0;
  /// Since the last allocation, `prepare`, or `reset` of a frame arena.
  std::chrono::milliseconds idle_time = std::chrono::minutes(3);
};

struct pool_options {
  /// The most bytes that the pool may hold. Without one, what the device has left is the limit.
  std::optional<std::size_t> budget = std::nullopt;
  memory kind = memory::device;
  /// Taken from the driver when the pool is made.
  std::size_t initial_bytes = 0;
  /// The most host memory for spilled buffers, within the machine's RAM and the container's limit.
  /// Without one, spilling leaves 4 GiB of those alone, or half if that is less.
  std::optional<std::size_t> host_limit_bytes = std::nullopt;
  /// How much of what the pool holds stays resident through a pause. By default, nothing.
  keep_limits keep{};
  /// Takes segments from the driver's own allocator (`malloc` on `cpu`), and maps no pages itself.
  bool driver_allocated = false;
  /// On OpenCL, each block is a `cl_mem` of its own, which can have sub-buffers or back an image.
  /// It may be up to a third larger than the block. Other back ends have no need of it.
  bool whole_buffers = false;
  /// Finds writes outside a block or after its free, and missing waits; see `pool::check`. It is
  /// slow, and its guards count against the budget.
  bool checked = false;
  /// With it, a `pointer_pool` puts what does not fit on the host. Both that and
  /// `allocate_spillable`, up to priority 0, then spill early, so that busier blocks find room.
  std::optional<spill_options> spill = std::nullopt;
};

/// A label names the blocks that were allocated in a `label_scope` of that name, at any depth.
struct sleep_options {
  /// Otherwise they are dropped, and a block holds anything after the wake.
  bool keep_contents = true;
  /// These blocks get the opposite. A label that is to keep contents must be on a live block.
  std::vector<std::string> except_labels{};
  /// If there are any, only their blocks sleep, and the pool goes on serving. Each must be on a
  /// live block or on a graph's memory.
  std::vector<std::string> only_labels{};
};

struct wake_options {
  /// If there are any, blocks and graphs that have other labels may sleep on, and take no memory
  /// until a later wake. What has no label wakes anyway. Each must be on a live block or a graph.
  std::vector<std::string> only_labels{};
};

struct residency_stats {
  /// Of the held bytes, those in RAM. Nothing if the driver hides its pages.
  std::optional<std::size_t> resident_bytes;
  std::size_t kept_bytes = 0;
  /// Why the system last refused to keep or prepare memory; empty if it never has.
  std::string refusal;
};

struct pool_stats {
  std::size_t live_bytes = 0;  ///< Asked for and not yet freed, without what is spilled.
  std::size_t peak_live_bytes = 0;
  std::size_t held_bytes = 0;  ///< Taken from the driver and not yet given back.
  std::size_t peak_held_bytes = 0;
  std::size_t spilled_bytes = 0;  ///< Live in host memory, and counted in none of the above.
  std::size_t peak_spilled_bytes = 0;
  std::size_t driver_allocations = 0;  ///< Times that the pool grew.
  std::size_t driver_frees = 0;        ///< Times that it gave memory back.
  std::size_t fences = 0;              ///< Fences that the pool put on streams.
  std::size_t stream_waits = 0;        ///< Times that it made one stream wait for another.
  std::size_t host_waits = 0;          ///< Times that it blocked the caller.
  /// The driver's own calls that took, mapped, unmapped or returned memory. One growth is several.
  std::size_t memory_calls = 0;
  std::size_t graph_bytes = 0;      ///< Held and free, but kept for graphs that may still run.
  std::size_t sleeping_bytes = 0;   ///< What a wake would take from the driver at most.
  std::size_t shared_bytes = 0;     ///< Of shared buffers. They count only here and in the budget.
  std::size_t stitched_blocks = 0;  ///< Times that it made a block of pages from several places.
};

/// A stream-ordered allocator for one kind of memory on one device. Any thread may use it.
/// Sizes are rounded up to 256 bytes, and a budget is used in whole pages. A pool takes addresses
/// only as it grows, so it works under `ulimit -v`. Freeing calls no driver unless it must fence.
///
/// Below the limit, `allocate` may wait briefly in place of growing: 50 ms for pages to move on
/// `cpu`, and up to 400 ms where frees of segments or of pinned memory have piled up behind a
/// stream.
class WEIR_API pool {
 public:
  static constexpr std::size_t default_alignment = 256;

  /// Throws `weir::out_of_memory` if `initial_bytes` cannot be had.
  explicit pool(const device& owner, const pool_options& options = {});
  pool(const pool&) = delete;
  pool& operator=(const pool&) = delete;
  /// A pool that was moved from may only be destroyed or assigned to.
  pool(pool&& other) noexcept;
  pool& operator=(pool&& other) noexcept;
  /// The memory goes back once every buffer is freed and the streams are done with it. Nobody
  /// waits for that, but a request that needs the room.
  ~pool();

  /// Takes a block for work enqueued on `on` from now on. Pinned memory is also ready for the host.
  /// 0 bytes give an empty buffer. Throws `weir::out_of_memory`, or `weir::invalid_argument` if
  /// `on` belongs to another device or `alignment` is not a power of two.
  [[nodiscard]] buffer allocate(std::size_t bytes, const stream& on,
                                std::size_t alignment = default_alignment);

  /// Room for `count` objects. A size that overflows is out of memory.
  template <class T>
  [[nodiscard]] buffer allocate(std::size_t count, const stream& on,
                                std::size_t alignment = alignof(T)) {
    return allocate(detail::bytes_for<T>(count), on, alignment);
  }

  /// As `allocate`, but gives nothing where that throws `weir::out_of_memory`.
  [[nodiscard]] std::optional<buffer> try_allocate(std::size_t bytes, const stream& on,
                                                   std::size_t alignment = default_alignment);

  // These five are for pools of device memory, and throw `weir::invalid_argument` on others.

  /// On the device if that can hold it, and else on the host. It moves no other buffer.
  /// Throws `weir::out_of_memory` if neither can.
  [[nodiscard]] spillable_buffer allocate_spillable(std::size_t bytes, const stream& on,
                                                    int priority = 0);

  /// Where `allocate_all` would put each, if nothing else is allocated, freed or moved in between.
  /// It takes no memory and does not wait.
  [[nodiscard]] std::vector<place> predict(std::span<const planned_buffer> plans) const;

  /// Allocates all, or throws `weir::out_of_memory` and keeps none. They get the device by priority
  /// and then smallest first, and are returned in the order of `plans`.
  [[nodiscard]] std::vector<spillable_buffer> allocate_all(std::span<const planned_buffer> plans,
                                                           const stream& on);

  /// As `allocate`, but if the device is full it moves this pool's spillable buffers to the host,
  /// lowest priority and largest first, by copies on `on`. None moves if that would not be enough.
  /// Appends the `id` of each that did move to `moved`, also when it throws.
  [[nodiscard]] buffer allocate_making_room(std::size_t bytes, const stream& on,
                                            std::vector<std::uint64_t>& moved);

  /// Moves back the spilled buffers that fit, highest priority and smallest first. Those of a lower
  /// priority go to the host where that makes room. It reports both in the same way.
  void bring_back(const stream& on, std::vector<std::uint64_t>& moved);

  /// A block of zeros that can be sent to another process. Throws as `allocate` does, and
  /// `weir::invalid_argument` unless this is device memory of `cuda` or `cpu`.
  [[nodiscard]] shared_buffer allocate_shared(std::size_t bytes, const stream& on);

  /// Waits for the device, and gives all its memory back but keeps every address. Until `wake`,
  /// allocating throws `weir::error`, freeing works, and no work may touch a block. With
  /// `only_labels`, just those blocks may not be touched.
  /// Throws `weir::out_of_memory` if the host has no room for the contents, and is then as it was;
  /// `weir::invalid_argument` for a pool without pages, or a label to keep that no block has; and
  /// `weir::error` during a capture.
  /// On `cpu`, what is kept stays where it is, and it waits only for the streams of its blocks.
  /// Elsewhere the copies count as `spilled_bytes`. A second sleep drops nothing that is saved
  /// already.
  void sleep(const sleep_options& options = {});
  /// Takes the memory again, and returns once the contents are back. Throws `weir::out_of_memory`
  /// if the device has no room, and is then as it was; and `weir::invalid_argument` for a label
  /// that no block has. It does nothing if nothing sleeps.
  void wake(const wake_options& options = {});

  [[nodiscard]] pool_stats stats() const;

  /// Waits for the streams that have the pool's blocks. Then throws `weir::error` if any fault has
  /// been found since the last call, with each one's block, label and offset.
  /// Throws `weir::invalid_argument` if the pool is not checked.
  /// Adopted streams are left out of the check for missing waits, and order that the program makes
  /// through native handles is not seen.
  void check();

  /// Makes all that the pool holds resident, in the background. It changes no byte, and work may
  /// run meanwhile. The event is for the host: no command needs it, and `stream::wait` skips it.
  event prepare();
  [[nodiscard]] residency_stats residency() const;

  /// Records allocations, frees and failures for `weir explain`. Throws `weir::error` if the file
  /// cannot be made, and `weir::invalid_argument` if the pool is being recorded already.
  void start_recording(const recording_options& options);
  /// Brings the file up to date. Throws `weir::error` if any of it could not be written.
  void write_recording();
  /// The same, and then the recording ends, even if that throws.
  void stop_recording();

  /// Gives back to the driver what is free and no longer in use by any stream. It waits for no
  /// stream, though CUDA itself may when it frees.
  void trim();

 private:
  friend struct detail::access;

  struct WEIR_API abandon {
    void operator()(detail::pool_state* state) const noexcept;
  };

  pool(const device& owner, const pool_options& options, const detail::pool_extras& extras);

  std::unique_ptr<detail::pool_state, abandon> state_;
  std::unique_ptr<detail::spill_state> spill_;
  std::unique_ptr<detail::sleep_state> sleep_;
  std::unique_ptr<detail::recording_switch> recording_;
};

/// The pool that scratchpads draw on unless they are given one. It is made on first use, without a
/// budget, and lives until it is replaced or the last copy of the device and its streams is gone.
[[nodiscard]] WEIR_API pool& default_pool(const device& owner, memory kind = memory::device);

/// Replaces the default pool of that kind, and gives the new one. Scratchpads that are in use keep
/// what they have. Throws `weir::invalid_argument` for a pool of another device.
WEIR_API pool& set_default_pool(const device& owner, pool replacement);

}  // namespace weir
