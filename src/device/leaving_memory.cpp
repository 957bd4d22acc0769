#include "device/leaving_memory.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>

#include <weir/error.hpp>

#include "device/graphs.hpp"
#include "os/background.hpp"
#include "os/process_exit.hpp"

namespace weir::detail {
namespace {

/// Another thread gives the memory back, and the driver may hold it for other streams' work.
constexpr std::chrono::seconds longest_release{10};

/// Stands for the memory among the lenders. The streams keep it, so it must not keep them.
class departure final : public lender {
 public:
  struct use {
    std::weak_ptr<void> share;  ///< Of the memory, which the stream keeps.
    std::weak_ptr<stream_state> stream;
    std::shared_ptr<graph_state> graph;  ///< If that is a lane. It lets go when it ends.
    epoch until;
  };

  departure(std::vector<use> uses, std::size_t bytes) : uses_(std::move(uses)), bytes_(bytes) {}

  std::size_t lendable_bytes() override {
    const auto can_be_waited_for = [](const use& each) {
      if (each.graph) return each.graph->has_ended();
      const std::shared_ptr<stream_state> user = each.stream.lock();
      if (!user || each.share.expired()) return each.share.expired();
      if (user->device().capturing() || user->device().is_gone()) return false;
      return user->sealed() >= each.until || user->takes_late_fences();
    };
    can_be_waited_for_ = std::ranges::all_of(uses_, can_be_waited_for);
    return try_to_freeze().value_or(0);
  }

  std::optional<std::size_t> try_to_freeze() override {
    return can_be_waited_for_ ? bytes_.load() : 0;
  }

  std::size_t lend(std::size_t /*bytes*/) override try {
    const std::size_t bytes = lendable_bytes();
    if (bytes == 0) return 0;
    for (const use& each : uses_) {
      const std::shared_ptr<stream_state> user = each.stream.lock();
      if (!user || user->as_lane() != nullptr) continue;
      user->seal_through(each.until);
      user->wait_on_host(each.until);
    }
    const auto deadline = std::chrono::steady_clock::now() + longest_release;
    for (unsigned round = 0; lendable_bytes() != 0 && std::chrono::steady_clock::now() < deadline;
         ++round)
      back_off(round);
    return bytes_ == 0 ? bytes : 0;
  } catch (const error&) {
    return 0;  // the failure is for that stream's owner to hear of
  }

  void note_gone() { bytes_ = 0; }

 private:
  std::vector<use> uses_;
  std::atomic<std::size_t> bytes_;
  std::atomic<bool> can_be_waited_for_{false};
};

/// What the streams keep.
struct last_hold {
  ~last_hold() {
    auto release = [owner = std::move(memory.owner), listed = std::move(listed)]() mutable {
      owner.reset();
      if (listed) listed->note_gone();
    };
    memory.may_stall ? run_aside(std::move(release)) : release();
  }

  leaving_memory memory;
  std::shared_ptr<departure> listed;
};

}  // namespace

void give_back_after(const stream_set& users, leaving_memory memory) noexcept {
  std::shared_ptr<last_hold> hold;
  std::vector<std::shared_ptr<void>> shares;
  try {
    hold = std::make_shared<last_hold>();
    hold->memory = std::move(memory);
    std::vector<departure::use> uses;
    for (const auto& each : users) {
      const graph_lane* const lane = each.stream->as_lane();
      uses.push_back({shares.emplace_back(std::make_shared<std::shared_ptr<last_hold>>(hold)),
                      each.stream, lane != nullptr ? lane->graph() : nullptr, each.until});
    }
    hold->listed = std::make_shared<departure>(std::move(uses), hold->memory.bytes);
    for (lender_list* each : hold->memory.charged_to) each->enrol(hold->listed);
  } catch (const std::bad_alloc&) {
    return keep_until_exit(hold ? hold : memory.owner);  // NOLINT(*-use-after-move)
  }
  auto share = shares.begin();
  for (const auto& each : users)
    each.stream->kept().add(each.until, std::exchange(*share++, nullptr));
}

}  // namespace weir::detail
