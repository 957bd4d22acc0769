// weir_soak DEVICE OPERATIONS [SEED]: eight threads allocate and free on one pool that is often
// full, over sixteen streams that come and go. Every block is filled, and checked before its free.
// On `sim`, driver calls fail too, and every access is checked for its order. Each tenth of the run
// draws its scale, and has a new pool with a budget or without.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <mutex>
#include <random>
#include <thread>

#include <weir/sim.hpp>
#include <weir/weir.hpp>

#include "backends/sim/device.hpp"
#include "core/sizes.hpp"
#include "device/access.hpp"
#include "memory/pool/pool_state.hpp"

namespace weir::test {
namespace {

using detail::kib;
using detail::mib;

constexpr std::size_t thread_count = 8;
constexpr std::size_t stream_count = 16;

std::size_t resident_bytes() {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

struct filled_block {
  buffer block;
  std::optional<stream> home;
  std::optional<std::uint8_t> value;  // nothing if the fill failed
};

/// What the threads share.
struct soak {
  explicit soak(const device& on) : gpu(on) {
    while (streams.size() < stream_count) streams.push_back(gpu.make_stream());
  }

  /// The blocks of the last pool outlive it.
  void start_a_part(std::mt19937_64& random) {
    driver_frees += memory.stats().driver_frees;
    host_waits += memory.stats().host_waits;
    scale = std::size_t{1} << random() % (simulated ? 13 : 7);
    const bool budgeted = random() % 4 != 0;
    memory = pool(gpu, {.budget = budgeted ? std::optional(2 * mib * scale) : std::nullopt});
  }

  device gpu;
  bool simulated = detail::backend_of(gpu) == detail::backend_kind::sim;
  bool fills_pinned = !gpu.info().name.starts_with("opencl");
  std::size_t scale = 1;
  pool memory{gpu};
  pool staging{gpu, {.kind = memory::pinned}};

  std::mutex mutex;
  std::vector<stream> streams;
  filled_block handed_over;

  std::size_t driver_frees = 0;  // of earlier pools
  std::size_t host_waits = 0;
  std::atomic<std::size_t> checked{0};
  std::atomic<std::size_t> corrupt{0};
  std::atomic<std::size_t> refused{0};
  std::atomic<std::size_t> injected{0};
  std::atomic<std::size_t> streams_made{stream_count};
};

class soaking_thread {
 public:
  soaking_thread(soak& shared, std::uint64_t seed) : shared_(shared), random_(seed) {}

  void run(std::size_t operations) {
    for (const std::size_t end = done_ + operations; done_ < end;) {
      try {
        disturb();
        filled_block& slot = slots_.at(random_() % slots_.size());
        if (one_in(100)) {
          const std::lock_guard lock(shared_.mutex);
          std::swap(slot, shared_.handed_over);
        }
        slot.home ? check_and_free(std::exchange(slot, {})) : allocate_and_fill(slot);
      } catch (const out_of_memory&) {
        ++shared_.refused;
      } catch (const error& failure) {
        if (!std::string_view(failure.what()).ends_with("as it was asked to")) throw;
      }
    }
  }

 private:
  bool one_in(std::uint64_t count) { return random_() % count == 0; }

  /// Where memory is real, only one end of a large block is written.
  [[nodiscard]] span touched(span block, std::uint8_t value) const {
    const std::size_t bytes = std::min(block.size(), shared_.simulated ? SIZE_MAX : 16 * kib);
    return block.subspan(value % 2 == 0 ? 0 : block.size() - bytes, bytes);
  }

  stream any_stream() {
    const std::lock_guard lock(shared_.mutex);
    return shared_.streams[random_() % stream_count];
  }

  void allocate_and_fill(filled_block& slot) {
    const stream on = any_stream();
    const std::size_t most = one_in(200) ? 512 * kib : (16 * kib) >> random_() % 8;
    const bool pinned = one_in(50) && shared_.fills_pinned;
    pool& from = pinned ? shared_.staging : shared_.memory;
    const std::size_t bytes = 1 + random_() % (pinned ? most : most * shared_.scale);
    slot = {from.allocate(bytes, on, one_in(50) ? 4 * kib : 256), on, std::nullopt};
    ++done_;
    const auto value = static_cast<std::uint8_t>(random_());
    on.fill(touched(slot.block, value), value);
    slot.value = value;
  }

  void check_and_free(filled_block ending) {
    ++done_;
    const stream reader = one_in(8) ? any_stream() : *ending.home;
    const bool elsewhere = &detail::access::state(reader) != &detail::access::state(*ending.home);
    if (elsewhere) reader.wait(ending.home->record());
    const bool shares = elsewhere && one_in(2);
    if (shares) ending.block.used_on(reader);
    if (ending.value) check(reader, touched(ending.block, *ending.value), *ending.value);
    ending.home.reset();
    if (elsewhere && !shares) ending.block.reset(reader);
  }

  void check(const stream& on, span block, std::uint8_t value) const {
    if (shared_.simulated) {
      detail::sim_expect(on, block, value);
    } else if (shared_.gpu.info().name != "cpu") {
      std::vector<std::uint8_t> bytes(block.size());
      on.download(std::span(bytes), block);
      on.synchronize();
      if (std::count(bytes.begin(), bytes.end(), value) != std::ssize(bytes)) ++shared_.corrupt;
    } else {
      cpu::launch(on, [bytes = block.as<std::uint8_t>(), value, &corrupt = shared_.corrupt] {
        if (bytes[0] != value || std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) != 0)
          ++corrupt;
      });
    }
    ++shared_.checked;
  }

  void disturb() {
    if (!one_in(64)) return;
    if (shared_.simulated) {
      for (int left = 160; left != 0 && sim::step(shared_.gpu);) --left;
    }
    if (one_in(4)) any_stream().synchronize();
    if (one_in(300)) shared_.memory.trim();
    if (one_in(300)) detail::access::state(shared_.memory).check();
    if (one_in(50)) {
      stream other = shared_.gpu.make_stream({.eager_fences = one_in(4)});
      ++shared_.streams_made;
      const std::lock_guard lock(shared_.mutex);
      std::swap(other, shared_.streams[random_() % stream_count]);
    }
    if (shared_.simulated && one_in(16) && !detail::driver_of(shared_.gpu).failure_is_pending()) {
      sim::fail_call(shared_.gpu, random_() % 8);
      ++shared_.injected;
    }
  }

  soak& shared_;
  std::mt19937_64 random_;
  std::array<filled_block, 64> slots_;
  std::size_t done_ = 0;
};

/// Gives the resident bytes after each tenth.
std::vector<std::size_t> run_threads(soak& shared, std::size_t operations, std::uint64_t seed) {
  std::vector<soaking_thread> all;
  while (all.size() < thread_count) all.emplace_back(shared, seed * thread_count + all.size());
  std::vector<std::size_t> resident;
  std::mt19937_64 random(seed);
  while (resident.size() < 10) {
    shared.start_a_part(random);
    std::vector<std::jthread> threads;
    threads.reserve(thread_count);
    for (soaking_thread& each : all) {
      threads.emplace_back([&] { each.run(operations / 10 / thread_count); });
    }
    threads.clear();
    resident.push_back(resident_bytes());
  }
  if (shared.simulated) sim::fail_call(shared.gpu, SIZE_MAX);
  return resident;
}

/// What the pools still hold, once every stream is gone and has had time to finish.
std::size_t leaked_bytes(soak& shared) {
  shared.handed_over = {};
  shared.streams.clear();
  while (shared.simulated && sim::step(shared.gpu)) {
  }
  std::size_t held = 0;
  for (int attempt = 0; attempt == 0 || (held != 0 && attempt < 100); ++attempt) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    shared.memory.trim();
    shared.staging.trim();
    held = shared.memory.stats().held_bytes + shared.staging.stats().held_bytes;
  }
  return held + (shared.simulated ? detail::driver_of(shared.gpu).used_bytes() : 0);
}

bool survives(const std::string& name, std::size_t operations, std::uint64_t seed) {
  soak shared(name == "sim" ? sim::make_device({.page_bytes = 64 * kib, .seed = seed})
                            : open(name));
  const std::vector<std::size_t> resident = run_threads(shared, operations, seed);
  const std::size_t leaked = leaked_bytes(shared);
  if (shared.simulated) {
    for (const std::string& fault : sim::faults(shared.gpu)) {
      std::puts(fault.c_str());
      ++shared.corrupt;
    }
  }
  const pool_stats stats = shared.memory.stats();
  std::printf("%s: %zu operations, %zu blocks checked, %zu corrupt, %zu bytes leaked\n",
              name.c_str(), operations, shared.checked.load(), shared.corrupt.load(), leaked);
  std::printf(
      "  %zu streams, %zu injected failures, %zu refusals, %zu driver frees, %zu host waits\n",
      shared.streams_made.load(), shared.injected.load(), shared.refused.load(),
      shared.driver_frees + stats.driver_frees, shared.host_waits + stats.host_waits);
  std::printf("  MiB resident after each tenth:");
  for (const std::size_t each : resident) std::printf(" %.1f", static_cast<double>(each) / mib);
  std::puts("");
  // A short run is still warming up.
  const bool flat = operations < 10'000'000 || resident.back() < resident[1] + 8 * mib;
  return shared.checked != 0 && shared.corrupt == 0 && leaked == 0 && flat;
}

}  // namespace
}  // namespace weir::test

int main(int argc, char** argv) try {
  if (argc < 3) throw std::invalid_argument("usage: weir_soak DEVICE OPERATIONS [SEED]");
  const std::uint64_t seed = argc > 3 ? std::stoull(argv[3]) : 1;
  return weir::test::survives(argv[1], std::stoull(argv[2]), seed) ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "weir_soak: %s\n", failure.what());
  return 1;
}
