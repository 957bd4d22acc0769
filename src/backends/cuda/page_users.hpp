#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "backends/cuda/api.hpp"
#include "core/locks.hpp"
#include "core/sizes.hpp"

namespace weir::detail {

/// The GPUs that may reach one GPU's pages, and what is mapped for them. A page takes one of the
/// machine's mappings for each address that it has and each GPU that is granted, so a framework
/// that says when it needs a peer saves most of them.
class cuda_page_users {
 public:
  cuda_page_users(cu::ordinal gpu, const cuda_context& context);

  /// From now on only the GPU itself is granted, until one of the next two calls.
  void wait_to_be_asked();
  /// These also grant all that is mapped already. They throw `weir::error` if the driver refuses.
  void admit(cu::ordinal peer);
  void admit_all();

  // These need the context to be current.

  /// For pages that have just been mapped. False if the driver has no memory or no mappings.
  bool grant(cu::address first, std::span<const std::size_t> page_bytes);
  /// Call before unmapping a page.
  void forget(cu::address page) noexcept;

  [[nodiscard]] std::int64_t spare_mappings() const;

 private:
  cu::status add_user(cu::ordinal peer);

  cuda_context context_;
  std::vector<cu::ordinal> peers_;
  long_lock lock_;
  std::vector<cu::page_access> users_;  // the GPU itself, and then its peers
  std::map<cu::address, std::size_t> granted_;
  bool peers_were_asked_for_ = false;
  std::atomic<std::int64_t> user_count_{1};
  std::atomic<std::int64_t> page_count_{0};
};

}  // namespace weir::detail
