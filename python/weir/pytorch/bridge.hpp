// What the package's library offers to the files beside this one. Those are compiled on the user's
// machine, against the PyTorch that is there, since its allocators are classes with no stable ABI.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

struct CUstream_st;

namespace weir::python {

/// PyTorch and CuPy promise this alignment, and count sizes in multiples of it.
inline constexpr std::size_t tensor_granule = 512;

constexpr std::size_t as_counted(std::size_t asked_bytes) {
  return (asked_bytes + tensor_granule - 1) / tensor_granule * tensor_granule;
}

/// What keeps the freed blocks of a graph or a `MemPool` for it. They go back once this is gone, so
/// wait for the GPU first.
class private_pool {
 public:
  virtual ~private_pool() = default;
  /// Only to compare with `stretch::owner`.
  [[nodiscard]] virtual const void* key() const = 0;
};

struct stretch {
  std::uintptr_t address;
  std::size_t bytes;
  bool is_live;
  bool is_small;      ///< It lies among small blocks.
  const void* owner;  ///< Of a free one: the private pool that keeps it, or null.
};

/// Addresses that have gained or lost memory. Under a stitched block, it counts as moved.
struct change {
  bool is_gain;
  std::uintptr_t address;
  std::size_t bytes;
};

struct figure {
  std::int64_t current = 0;
  std::int64_t peak = 0;
  std::int64_t added = 0;
};

struct tensor_figures {
  figure blocks;
  figure bytes;
  figure asked_bytes;
};

/// Of all the pools of a GPU.
struct totals {
  std::array<tensor_figures, 3> tensors{};  ///< All, those up to 1 MiB, and the others.
  std::size_t held_bytes = 0;
  std::size_t peak_held_bytes = 0;
  std::size_t pinned_bytes = 0;  ///< Held on the host, for tensors that spill.
  std::size_t growths = 0;
  std::size_t releases = 0;
};

/// PyTorch never destroys a stream of its own. An external one may end after its last tensor.
struct their_stream {
  CUstream_st* handle = nullptr;
  bool is_external = false;
};

struct live_block {
  void* address;
  std::size_t asked_bytes;
  CUstream_st* on;
};

struct block_use {
  const void* block;
  std::size_t bytes;
  bool is_reread;
};

/// Any thread may use it. A lack of memory is a `std::bad_alloc`.
class tensor_pool {
 public:
  virtual ~tensor_pool() = default;

  /// `from` may be null.
  virtual void* allocate(std::size_t asked_bytes, their_stream on, private_pool* from) = 0;
  /// It does not spill, and gives null if there is no room.
  virtual void* try_on_the_card(std::size_t asked_bytes, their_stream on) = 0;
  /// In the order of the stream that it was allocated on. False if this pool has no such block.
  virtual bool free(void* address) noexcept = 0;
  virtual void used_on(void* address, their_stream other, int others_gpu) = 0;
  virtual std::optional<live_block> find(void* address) = 0;
  virtual std::vector<live_block> list() = 0;

  virtual std::size_t held_bytes() = 0;
  virtual std::size_t bytes_of_private_pools() = 0;
  /// From now on, its free segments do not go back for the sake of other pools.
  virtual void stop_lending() = 0;
  /// Waits for the frees so far, and gives back all that is free, or else about that much.
  virtual void empty(std::optional<std::size_t> bytes = {}) = 0;

  /// With the result, a private pool's block can be made live again after it has been freed.
  virtual std::shared_ptr<void> remember(void* address) = 0;
  virtual void retake(const void* remembered) = 0;

  /// All that is held, by address.
  virtual std::vector<stretch> layout() = 0;
};

/// An allocator that is not weir's. No lock of a pool is held while it is called.
class segment_source {
 public:
  virtual ~segment_source() = default;
  /// Null if it has no memory.
  virtual void* take(std::size_t bytes) = 0;
  virtual void give(void* address) noexcept = 0;
};

/// One GPU's pools. They share a ledger, and so give each other room.
class gpu_memory {
 public:
  virtual ~gpu_memory() = default;

  /// The one that has pages.
  virtual tensor_pool& main_pool() = 0;
  /// It gives segments back only when it is emptied, or when a request would fail.
  virtual std::shared_ptr<tensor_pool> make_guest(std::shared_ptr<segment_source> from,
                                                  bool one_block_each) = 0;

  virtual totals stats() = 0;
  virtual void reset_peaks() = 0;
  /// About the most that one request could get now.
  virtual std::size_t room() = 0;
  virtual void set_cap(std::size_t bytes) = 0;
  virtual void wait_for_gpu() = 0;
  /// For recordings, a request that has failed outside the main pool.
  virtual void note_failure(std::size_t bytes) = 0;

  virtual std::shared_ptr<private_pool> make_private_pool() = 0;
  /// For as long as the result lives, any stream may be in a capture.
  virtual std::shared_ptr<void> declare_capture() = 0;

  // These are for the main pool.

  virtual bool is_spilled(const void* address) = 0;
  /// Only where it spills. They frame an operator.
  virtual void begin_work(std::uint64_t name, bool rereads, std::span<const block_use> given) = 0;
  virtual void end_work(std::span<const block_use> made) = 0;

  virtual void watch(bool wanted) = 0;
  virtual std::vector<change> take_changes() = 0;
  /// Any process of this user can open the result, for as long as the block is live.
  virtual std::string share(void* address) = 0;
  /// Call before freeing such a block.
  virtual void end_sharing(void* address) noexcept = 0;
  virtual std::shared_ptr<void> open_shared(const std::string& handle) = 0;
  /// Lets that GPU reach this one's memory, now and from now on.
  virtual void admit_peer(int peer) = 0;
};

class bridge {
 public:
  virtual ~bridge() = default;

  /// Makes the pool, and so starts CUDA, at the first call for each GPU.
  virtual gpu_memory& gpu(int index) = 0;
  virtual void* allocate_on_host(std::size_t bytes) = 0;
  virtual void free_on_host(void* address) noexcept = 0;
  virtual void push_label(const std::string& text) = 0;
  virtual void pop_label() noexcept = 0;
};

}  // namespace weir::python
