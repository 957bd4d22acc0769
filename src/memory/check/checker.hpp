#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include <weir/pool.hpp>

#include "device/stream_set.hpp"
#include "memory/pool/pool_state.hpp"

namespace weir::detail {

/// Wraps a checked pool. One kind puts guards around the outer block; the other, for a program that
/// runs under a memory tool, makes it an allocation that the tool knows.
///
/// Its lock is never held while it waits for a stream of the program's, or calls the pool.
class checker : public pool_wrapper {
 public:
  /// Null if the pool is not to be checked.
  static std::unique_ptr<checker> make(pool_state& pool, const pool_options& options);
  checker(const checker&) = delete;
  checker& operator=(const checker&) = delete;

  bool allocate(allocation& made, std::size_t bytes, stream_state& on, std::size_t alignment,
                placement how) final;
  void free(const allocation& outer, stream_state* last_user, epoch covering) noexcept final;
  void used_on(const allocation& outer, stream_state& other) final;
  allocation inner_of(const allocation& outer) final;
  void check() final;
  void finish() noexcept final;

 protected:
  struct block {
    allocation inner{};
    allocation outer{};
    std::string name{};
    std::shared_ptr<stream_state> home;
    stream_set users{};
    std::shared_ptr<void> order_watch{};
    /// The outer block's own, or else what the guards are reached through; it may be null.
    std::shared_ptr<region> memory{};
    bool has_guards = false;
    bool lost_guards_in_sleep = false;
    std::uint64_t dusks_and_dawns =
        0;  ///< Before the inner block was taken, or when it got guards.
  };

  explicit checker(pool_state& pool) : pool_(pool) {}

  /// Fills in the outer block's place. False if there is no memory. It has the lock.
  virtual bool prepare(block& made, std::size_t alignment) = 0;
  /// `users` are all the streams that must be done with it, and `last` is one of them.
  virtual void retire(block gone, stream_state* last, epoch covering) noexcept = 0;
  /// Waits for the streams, and reports what can be found then.
  virtual void look() {}

  void report(const block& faulty, const std::string& what);
  void report_if_finished() noexcept;
  /// Once the pool has ended, no later call would try again.
  void drain_for_good() noexcept;
  /// Gives the inner block back just as a pool without checks would have it.
  void free_plainly(const block& gone, stream_state* last, epoch covering) noexcept;
  static void fence_users(block& gone);

  pool_state& pool_;
  long_lock lock_;
  std::unordered_map<block_id, block> live_;
  std::atomic<bool> finished_{false};
  std::atomic<std::uint64_t> dusks_and_dawns_{0};  ///< Odd while the pool sleeps.

 private:
  void report(std::string fault);
  std::string take_faults();

  std::uint64_t last_number_ = 0;
  brief_lock faults_lock_;
  std::vector<std::string> faults_;
  std::size_t unlisted_faults_ = 0;
};

std::unique_ptr<checker> make_guarded_blocks(pool_state& pool, bool has_whole_buffers);
std::unique_ptr<checker> make_separate_blocks(pool_state& pool);

}  // namespace weir::detail
