#include "trace/replay/verifier.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <vector>

#include <weir/cpu.hpp>
#include <weir/error.hpp>

#include "backends/sim/device.hpp"
#include "core/locks.hpp"
#include "core/sizes.hpp"
#include "device/access.hpp"

namespace weir::detail {
namespace {

bool holds_only(const std::uint8_t* bytes, std::size_t count, std::uint8_t value) {
  return bytes[0] == value && std::memcmp(bytes, bytes + 1, count - 1) == 0;
}

[[noreturn]] void report(const std::string& what) {
  throw error("verification failed: " + what);
}

/// The simulator knows what each byte holds, and also whether it was only by luck.
class sim_verifier final : public verifier {
 public:
  explicit sim_verifier(const device& owner) : owner_(owner) {}

  void expect(const stream& on, span block, std::uint8_t value) override {
    sim_expect(on, block, value);
  }

  void finish() override {
    if (const auto faults = sim::faults(owner_); !faults.empty()) report(faults.front());
  }

 private:
  device owner_;
};

/// Reads the block where it is, on the stream's thread.
class cpu_verifier final : public verifier {
 public:
  void expect(const stream& on, span block, std::uint8_t value) override {
    if (block.empty()) return;
    for (unsigned round = 0; tally_->ahead > most_ahead; ++round) back_off(round);
    const std::size_t weight = std::max(block.size(), least_weight);
    tally_->ahead += weight;
    const auto* const bytes = static_cast<const std::uint8_t*>(cpu::pointer(block));
    cpu::launch(on, [tally = tally_, bytes, count = block.size(), value, weight] {
      if (!holds_only(bytes, count, value)) tally->failed = true;
      tally->ahead -= weight;
    });
  }

  void finish() override {
    if (tally_->failed) report("a block was overwritten");
  }

 private:
  static constexpr std::size_t most_ahead = gib;
  static constexpr std::size_t least_weight = 64 * kib;

  struct tally {
    std::atomic<std::size_t> ahead{0};
    std::atomic<bool> failed{false};
  };

  std::shared_ptr<tally> tally_ = std::make_shared<tally>();
};

/// Downloads the block piece by piece, and looks at the oldest piece when too many are under way.
class downloading_verifier final : public verifier {
 public:
  // After a failure, the device may yet write to the pieces.
  ~downloading_verifier() override {
    for (const piece& each : under_way_) each.on->kept().add(each.on->open(), each.bytes);
  }

  void expect(const stream& on, span block, std::uint8_t value) override {
    for (std::size_t at = 0; at < block.size(); at += piece_bytes) {
      const host_bytes bytes = under_way_.size() == most_pieces
                                   ? check_oldest()
                                   : std::make_shared<std::vector<std::uint8_t>>();
      const std::size_t count = std::min(piece_bytes, block.size() - at);
      bytes->resize(std::max(bytes->size(), count));
      const std::shared_ptr<stream_state> state = access::state(on).shared_from_this();
      piece& next = under_way_.emplace_back(piece{bytes, count, value, state});
      on.download(std::span(bytes->data(), count), block.subspan(at, count));
      next.written_in = state->seal();
    }
  }

  void finish() override {
    while (!under_way_.empty()) check_oldest();
  }

 private:
  static constexpr std::size_t piece_bytes = mib;
  static constexpr std::size_t most_pieces = 16;

  using host_bytes = std::shared_ptr<std::vector<std::uint8_t>>;

  struct piece {
    host_bytes bytes;
    std::size_t count;
    std::uint8_t value;
    std::shared_ptr<stream_state> on;
    epoch written_in = 0;
  };

  /// Gives the piece's memory, to use again.
  host_bytes check_oldest() {
    const piece oldest = under_way_.front();
    oldest.on->wait_on_host(oldest.written_in);
    under_way_.pop_front();
    if (!holds_only(oldest.bytes->data(), oldest.count, oldest.value))
      report("a block was overwritten");
    return oldest.bytes;
  }

  std::deque<piece> under_way_;
};

}  // namespace

std::unique_ptr<verifier> make_verifier(const device& owner) {
  if (backend_of(owner) == backend_kind::sim) return std::make_unique<sim_verifier>(owner);
  if (backend_of(owner) == backend_kind::cpu) return std::make_unique<cpu_verifier>();
  return std::make_unique<downloading_verifier>();
}

}  // namespace weir::detail
