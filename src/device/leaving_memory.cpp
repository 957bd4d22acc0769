#include "device/leaving_memory.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>

#include <weir/error.hpp>

#include "os/background.hpp"
#include "os/process_exit.hpp"

namespace weir::detail {
namespace {

/// Another thread gives the memory back, and the driver may hold it for other streams' work.
constexpr std::chrono::seconds longest_release{10};

/// Stands for the memory among the lenders. The streams keep it, so it must not keep them.
class departure final : public lender {
 public:
  departure(const stream_set& users, std::size_t bytes) : bytes_(bytes) {
    for (const auto& each : users) users_.emplace_back(each.stream, each.until);
  }

  std::size_t lendable_bytes() override {
    const auto can_be_waited_for = [](const use& each) {
      const std::shared_ptr<stream_state> user = each.first.lock();
      if (!user) return true;
      if (user->device().capturing() || user->device().is_gone()) return false;
      if (user->as_lane() != nullptr) return user->closed();
      return user->sealed() >= each.second || user->takes_late_fences();
    };
    return std::ranges::all_of(users_, can_be_waited_for) ? bytes_.load() : 0;
  }

  std::size_t lend(std::size_t /*bytes*/) override try {
    const std::size_t bytes = lendable_bytes();
    if (bytes == 0) return 0;
    for (const auto& [known, until] : users_) {
      const std::shared_ptr<stream_state> user = known.lock();
      if (!user || user->as_lane() != nullptr) continue;
      user->seal_through(until);
      user->wait_on_host(until);
    }
    const auto deadline = std::chrono::steady_clock::now() + longest_release;
    for (unsigned round = 0; bytes_ != 0 && std::chrono::steady_clock::now() < deadline; ++round)
      back_off(round);
    return bytes_ == 0 ? bytes : 0;
  } catch (const error&) {
    return 0;  // the failure is for that stream's owner to hear of
  }

  void note_gone() { bytes_ = 0; }

 private:
  using use = std::pair<std::weak_ptr<stream_state>, epoch>;

  std::vector<use> users_;
  std::atomic<std::size_t> bytes_;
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
  try {
    hold = std::make_shared<last_hold>();
    hold->memory = std::move(memory);
    hold->listed = std::make_shared<departure>(users, hold->memory.bytes);
    for (lender_list* each : hold->memory.charged_to) each->enrol(hold->listed);
  } catch (const std::bad_alloc&) {
    if (!hold) return keep_until_exit(std::move(memory.owner));  // NOLINT(*-use-after-move)
  }
  for (const auto& each : users) each.stream->kept().add(each.until, hold);
}

}  // namespace weir::detail
