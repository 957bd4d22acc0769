// What the package's library offers to the files beside this one. Those are compiled on the user's
// machine, against the PyTorch that is there, since its allocators are classes with no stable ABI.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

struct CUstream_st;

namespace weir::python {

/// PyTorch and CuPy promise this alignment, and count sizes in multiples of it.
inline constexpr std::size_t tensor_granule = 512;

/// PyTorch's `MemPool`, or the memory of its graphs. That is given back once this is gone, so wait
/// for the GPU first.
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
  const void* owner;  ///< Of a free one: the private pool that keeps it, or null.
};

/// Addresses that have gained or lost memory. Under a stitched block, it counts as moved.
struct change {
  bool is_gain;
  std::uintptr_t address;
  std::size_t bytes;
};

struct totals {
  std::size_t held_bytes;
  std::size_t peak_held_bytes;
  std::size_t growths;
  std::size_t releases;
  std::size_t host_waits;
};

/// PyTorch never destroys a stream of its own. An external one may end after its last tensor.
struct their_stream {
  CUstream_st* handle = nullptr;
  bool is_external = false;
};

/// One GPU's pool. Any thread may use it. A lack of memory is a `std::bad_alloc`.
class gpu_memory {
 public:
  virtual ~gpu_memory() = default;

  /// `from` may be null.
  virtual void* allocate(std::size_t asked_bytes, their_stream on, private_pool* from) = 0;
  virtual void free(void* address, their_stream on) noexcept = 0;
  virtual void used_on(void* address, their_stream other, int others_gpu) = 0;

  virtual totals stats() = 0;
  virtual void reset_peak() = 0;
  /// About the most that one request could get now.
  virtual std::size_t room() = 0;
  virtual void set_cap(std::size_t bytes) = 0;
  /// Waits for the GPU, and gives back all that is free.
  virtual void empty() = 0;
  virtual void wait_for_gpu() = 0;

  virtual std::shared_ptr<private_pool> make_private_pool() = 0;
  /// For as long as the result lives, any stream may be in a capture.
  virtual std::shared_ptr<void> declare_capture() = 0;
  /// With the result, a private pool's block can be made live again after it has been freed.
  virtual std::shared_ptr<void> remember(void* address) = 0;
  virtual void retake(const void* remembered) = 0;

  /// All that is held, by address.
  virtual std::vector<stretch> layout() = 0;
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
