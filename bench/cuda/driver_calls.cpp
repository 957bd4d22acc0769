// The time of each driver call that a pool makes. On the stand-in the times mean nothing.

#include <algorithm>

#include <fmt/core.h>

#include <weir/cuda.hpp>
#include <weir/pool.hpp>

#include "../timing.hpp"
#include "backends/cuda/api.hpp"
#include "core/sizes.hpp"
#include "driver.hpp"
#include "rivals.hpp"
#include "support/drivers.hpp"

namespace weir::bench {
namespace {

/// Runs on every multiprocessor for about 20 ms. It ends by itself, so a call that waits for it is
/// slow and does not hang.
class busy_kernel {
 public:
  explicit busy_kernel(const device& gpu)
      : kernels_(gpu, bench_kernels),
        work_(gpu.make_stream()),
        words_(pool(gpu).allocate<unsigned>(std::size_t{blocks_} * lanes, work_)) {}

  void start() const {
    cuda::launch(work_, kernels_.kernel("keep_busy"), {.grid = {blocks_}, .block = {lanes}}, words_,
                 cycles);
    // By then it runs. A thread that had slept would come to the timed call with cold caches.
    const auto running = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
    while (std::chrono::steady_clock::now() < running) {
    }
  }
  void finish() const { work_.synchronize(); }
  [[nodiscard]] CUstream handle() const { return cuda::native(work_); }

 private:
  static constexpr unsigned lanes = 256;
  static constexpr long long cycles = 40'000'000;

  static unsigned multiprocessors() {
    int count = 0;
    must(DRIVER(cuDeviceGetAttribute)(&count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
    return static_cast<unsigned>(count);
  }

  unsigned blocks_ = multiprocessors();
  cuda::program kernels_;
  stream work_;
  buffer words_;
};

/// The times of calls by their names, in the order in which those first came.
class call_times {
 public:
  struct entry {
    std::string what;
    std::vector<double> microseconds;
  };

  /// With a kernel, each call is made while a launch of that runs.
  explicit call_times(const busy_kernel* beside) : beside_(beside) {}

  /// `first` comes after the launch, and is not timed.
  template <class Call, class First = void (*)()>
  void time(
      const std::string& what, Call call, First first = [] {}) {
    if (beside_ != nullptr) beside_->start();
    first();
    CUresult status = CUDA_SUCCESS;
    const double seconds = seconds_of([&] { status = call(); });
    if (beside_ != nullptr) beside_->finish();
    if (status != CUDA_ERROR_NOT_READY) detail::cuda_api().check(status, what.c_str());
    auto known = std::ranges::find(entries_, what, &entry::what);
    if (known == entries_.end()) known = entries_.insert(known, {what, {}});
    known->microseconds.push_back(seconds * 1e6);
  }

  [[nodiscard]] const std::vector<entry>& entries() const { return entries_; }

 private:
  const busy_kernel* beside_;
  std::vector<entry> entries_;
};

// Finding the function is not timed.
#define CALL(name, ...) [&, function = DRIVER(name)] { return function(__VA_ARGS__); }
#define TIME(name, note, ...) times.time(#name + std::string(note), CALL(name, __VA_ARGS__))

std::string of_size(std::size_t bytes) {
  return " of " + detail::format_bytes(bytes);
}

/// A page's whole life, with a second mapping as in a stitched block.
void time_a_page(call_times& times, const CUmemAllocationProp& like, std::size_t bytes) {
  CUmemAllocationProp kind{};
  kind.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  kind.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  kind.requestedHandleTypes = like.requestedHandleTypes;
  kind.allocFlags.gpuDirectRDMACapable = like.allocFlags.gpuDirectRDMACapable;
  const CUmemAccessDesc access{kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  const std::string size = of_size(bytes);
  const std::string again = size + ", second mapping";
  CUdeviceptr first = 0;
  CUdeviceptr second = 0;
  CUmemGenericAllocationHandle page = 0;
  must(DRIVER(cuMemAddressReserve)(&second, bytes, 0, 0, 0));
  TIME(cuMemAddressReserve, size, &first, bytes, 0, 0, 0);
  TIME(cuMemCreate, size, &page, bytes, &kind, 0);
  TIME(cuMemMap, size, first, bytes, 0, page, 0);
  TIME(cuMemSetAccess, size, first, bytes, &access, 1);
  TIME(cuMemMap, again, second, bytes, 0, page, 0);
  TIME(cuMemSetAccess, again, second, bytes, &access, 1);
  TIME(cuMemUnmap, again, second, bytes);
  TIME(cuMemUnmap, size, first, bytes);
  TIME(cuMemRelease, size, page);
  TIME(cuMemAddressFree, size, first, bytes);
  must(DRIVER(cuMemAddressFree)(second, bytes));
}

void time_segments(call_times& times, std::size_t bytes) {
  const std::string size = of_size(bytes);
  CUdeviceptr on_device = 0;
  TIME(cuMemAlloc, size, &on_device, bytes);
  TIME(cuMemFree, size, on_device);
  void* on_host = nullptr;
  TIME(cuMemHostAlloc, size, &on_host, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  TIME(cuMemFreeHost, size, on_host);
}

/// weir's predictions take this to be the next multiple of 2 MiB at most.
void print_rounding_of_segments() {
  const auto free_bytes = [] {
    std::size_t free = 0;
    std::size_t total = 0;
    must(DRIVER(cuMemGetInfo)(&free, &total));
    return static_cast<double>(free);
  };
  for (const std::size_t bytes : {detail::mib + 256, 2 * detail::mib + 256}) {
    std::array<CUdeviceptr, 16> made{};
    const double before = free_bytes();
    for (CUdeviceptr& each : made) must(DRIVER(cuMemAlloc)(&each, bytes));
    print_against(fmt::format("MiB that cuMemAlloc takes for {} bytes", bytes),
                  (before - free_bytes()) / made.size() / detail::mib,
                  at_most(bytes > 2 * detail::mib ? 4 : 2));
    for (const CUdeviceptr each : made) must(DRIVER(cuMemFree)(each));
  }
}

/// Fences are on the kernel's stream, as when a pool frees a block that the kernel uses.
void time_fences_and_questions(call_times& times, CUstream worker, CUstream waiter) {
  CUevent fence = nullptr;
  const auto record = [&] { must(DRIVER(cuEventRecord)(fence, worker)); };
  TIME(cuEventCreate, "", &fence, CU_EVENT_DISABLE_TIMING);
  TIME(cuEventRecord, "", fence, worker);
  times.time("cuEventQuery", CALL(cuEventQuery, fence), record);
  times.time("cuStreamWaitEvent", CALL(cuStreamWaitEvent, waiter, fence, 0), record);
  TIME(cuEventDestroy, "", fence);

  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  unsigned long long id = 0;
  std::size_t free = 0;
  std::size_t total = 0;
  TIME(cuStreamIsCapturing, "", worker, &capture);
  TIME(cuStreamGetId, "", worker, &id);
  TIME(cuMemGetInfo, "", &free, &total);
}

#undef TIME
#undef CALL

void print_times(const call_times& times, std::string_view state) {
  for (const auto& [what, microseconds] : times.entries()) {
    print_against(fmt::format("µs for {}, {}", what, state), median(microseconds), no_target,
                  fmt::format("worst {:.1f}", worst(microseconds)));
  }
}

void name_those_that_wait(const call_times& busy, const call_times& idle, double kernel_us) {
  std::string names;
  for (std::size_t i = 0; i < busy.entries().size(); ++i) {
    const double added =
        median(busy.entries()[i].microseconds) - median(idle.entries()[i].microseconds);
    if (added > kernel_us / 2) names += (names.empty() ? "" : "; ") + busy.entries()[i].what;
  }
  print_remark("found: calls that wait for a running kernel: " + (names.empty() ? "none" : names));
}

}  // namespace

void time_driver_calls(const device& gpu) {
  constexpr int rounds = 15;
  const detail::in_context current(cuda::context(gpu));
  const std::optional<CUmemAllocationProp> kind = page_kind_of(gpu);
  if (!kind) print_skipped("the calls for pages, since pools have segments");
  const busy_kernel kernel(gpu);
  const stream waiter = gpu.make_stream();
  const auto whole_launch = [&] {
    kernel.start();
    kernel.finish();
  };
  const double kernel_us = alternate({[&] { return seconds_of(whole_launch); }}, 5)[0] * 1e6;
  print_against("µs for the kernel that keeps the GPU busy", kernel_us, no_target);

  print_rounding_of_segments();
  call_times idle(nullptr);
  call_times busy(&kernel);
  for (call_times* const times : {&idle, &busy}) {
    for (int round = 0; round < rounds; ++round) {
      for (const std::size_t bytes : {2 * detail::mib, 64 * detail::mib}) {
        if (kind) time_a_page(*times, *kind, bytes);
        time_segments(*times, bytes);
      }
      time_fences_and_questions(*times, kernel.handle(), cuda::native(waiter));
    }
    print_times(*times, times == &idle ? "idle" : "busy");
  }
  if (test::stand_in() == nullptr) name_those_that_wait(busy, idle, kernel_us);
}

}  // namespace weir::bench
