#include "backends/cuda/page_users.hpp"

#include <algorithm>
#include <mutex>
#include <numeric>

#include "backends/cuda/page_source.hpp"
#include "core/log.hpp"
#include "device/backend.hpp"

namespace weir::detail {
namespace {

/// Driver 580 has 524,288 mappings for a whole machine, which may have eight GPUs.
constexpr std::int64_t mappings_for_each_gpu = 524'288 / 8;

/// Granting access needs no context on the peer, so it costs that GPU next to no memory.
std::vector<cu::ordinal> peers_of(cu::ordinal gpu, const cuda_driver& api) {
  std::vector<cu::ordinal> peers;
  if (api.attribute(gpu, cu::has_virtual_memory) == 0) return peers;
  int count = 0;
  api.check(api.cuDeviceGetCount(&count), "cuDeviceGetCount");
  for (int index = 0; index < count; ++index) {
    cu::ordinal peer = 0;
    api.check(api.cuDeviceGet(&peer, index), "cuDeviceGet");
    int reaches = 0;
    if (peer != gpu && api.cuDeviceCanAccessPeer(&reaches, peer, gpu) == cu::success &&
        reaches != 0)
      peers.push_back(peer);
  }
  return peers;
}

cu::status set_access(cu::address first, std::size_t bytes,
                      std::span<const cu::page_access> users) {
  ++page_calls;
  return cuda_api().cuMemSetAccess(first, bytes, users.data(), users.size());
}

}  // namespace

cuda_page_users::cuda_page_users(cu::ordinal gpu, const cuda_context& context)
    : context_(context), peers_(peers_of(gpu, context.api())), users_{{.location = {.id = gpu}}} {
  for (const cu::ordinal each : peers_) users_.push_back({.location = {.id = each}});
  user_count_ = std::ssize(users_);
}

void cuda_page_users::wait_to_be_asked() {
  const std::lock_guard lock(lock_);
  if (!granted_.empty() || peers_were_asked_for_) return;  // somebody may count on them
  users_.resize(1);
  user_count_ = 1;
}

void cuda_page_users::admit(cu::ordinal peer) {
  const beside_captures scope(context_);
  const std::lock_guard lock(lock_);
  scope.api().check(add_user(peer), "cuMemSetAccess, for a peer,");
  peers_were_asked_for_ = true;
}

// A GPU on PCIe takes only eight of them, and nobody has said which are needed.
void cuda_page_users::admit_all() {
  const beside_captures scope(context_);
  const std::lock_guard lock(lock_);
  for (const cu::ordinal each : peers_) {
    if (add_user(each) != cu::success) return;
  }
}

cu::status cuda_page_users::add_user(cu::ordinal peer) {
  const auto is_it = [&](const cu::page_access& each) { return each.location.id == peer; };
  if (std::ranges::count(peers_, peer) == 0 || std::ranges::any_of(users_, is_it))
    return cu::success;
  const cu::page_access added{.location = {.id = peer}};
  // One call for each page, since neighbours may lie in two reservations.
  for (const auto& [first, bytes] : granted_) {
    if (const cu::status status = set_access(first, bytes, {&added, 1}); status != cu::success)
      return status;
  }
  users_.push_back(added);
  user_count_ = std::ssize(users_);
  return cu::success;
}

bool cuda_page_users::grant(cu::address first, std::span<const std::size_t> page_bytes) {
  const std::size_t bytes = std::reduce(page_bytes.begin(), page_bytes.end());
  const std::lock_guard lock(lock_);
  cu::status status = set_access(first, bytes, users_);
  // A GPU on PCIe has at most eight peers at a time, whatever it could reach one by one.
  const bool may_do_without = users_.size() > 1 && !peers_were_asked_for_;
  if (may_do_without &&
      (status == cu::too_many_peers || status == cu::invalid_device ||
       status == cu::invalid_value || status == cu::not_permitted || status == cu::not_supported)) {
    status = set_access(first, bytes, std::span(users_).first(1));
    if (status == cu::success) {
      users_.resize(1);
      user_count_ = 1;
      log(log_level::warning, [&] {
        return "the driver does not let other GPUs reach the pages of cuda:" +
               std::to_string(users_.front().location.id) + "; driver_allocated memory may do";
      });
    }
  }
  if (is_a_lack_of_memory(status)) return false;
  cuda_api().check(status, "cuMemSetAccess");
  for (const std::size_t each : page_bytes)
    granted_.emplace(std::exchange(first, first + each), each);
  page_count_ = std::ssize(granted_);
  return true;
}

void cuda_page_users::forget(cu::address page) noexcept {
  const std::lock_guard lock(lock_);
  granted_.erase(page);
  page_count_ = std::ssize(granted_);
}

std::int64_t cuda_page_users::spare_mappings() const {
  return mappings_for_each_gpu / user_count_ - page_count_;
}

}  // namespace weir::detail
