// The allocators that the cuda section compares, behind one loop.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "../workloads.hpp"

extern const void* const bench_kernels;

namespace weir::bench {

/// A function of the driver's, found at run time so that the benchmark starts without one.
void* cuda_function(const char* name);
void must(CUresult status);

// The toolkit's header turns each name into that of its current version.
#define WEIR_SPELLED(name) #name
#define DRIVER(name) reinterpret_cast<decltype(&(name))>(cuda_function(WEIR_SPELLED(name)))

/// One allocator, made for one trace.
class rival {
 public:
  virtual ~rival() = default;
  virtual void play(std::span<const detail::operation> steps) = 0;
  /// Frees what the trace leaves live.
  virtual void free_the_rest() = 0;
};

/// For allocators that hand out addresses, with `allocate(bytes, stream)` and
/// `free(address, bytes, stream)`.
template <class Allocator>
class pointer_rival final : public rival {
 public:
  pointer_rival(const trace& calls, std::vector<CUstream> streams, const auto&... options)
      : allocator_{options...}, streams_(std::move(streams)), blocks_(calls.slots) {}

  void play(std::span<const detail::operation> steps) override {
    for (const detail::operation& step : steps) {
      if (step.bytes == 0) continue;
      block& slot = blocks_[step.slot];
      if (step.frees) {
        free(slot);
      } else {
        slot = {allocator_.allocate(step.bytes, streams_[step.stream]), step.bytes,
                streams_[step.stream]};
      }
    }
  }

  void free_the_rest() override {
    for (block& each : blocks_) {
      if (each.bytes != 0) free(each);
    }
  }

 private:
  struct block {
    CUdeviceptr address = 0;
    std::size_t bytes = 0;
    CUstream stream = nullptr;
  };

  void free(block& gone) {
    allocator_.free(gone.address, std::exchange(gone.bytes, 0), gone.stream);
  }

  Allocator allocator_;
  std::vector<CUstream> streams_;
  std::vector<block> blocks_;
};

// These need the primary context of device 0 to be current.
std::unique_ptr<rival> make_malloc(const trace& calls, const std::vector<CUstream>& streams);
std::unique_ptr<rival> make_malloc_async(const trace& calls, const std::vector<CUstream>& streams);
std::unique_ptr<rival> make_rmm(const trace& calls, const std::vector<CUstream>& streams);
std::unique_ptr<rival> make_weir(const trace& calls, const device& gpu,
                                 std::vector<stream> streams);
std::unique_ptr<rival> make_weir_pointers(const trace& calls, const device& gpu,
                                          const std::vector<CUstream>& streams,
                                          stream_options options);

}  // namespace weir::bench
