#pragma once

#include <functional>
#include <span>

#include "memory/pool/shell/saved_contents.hpp"

namespace weir::detail {

/// Takes the pages from under a pool's blocks, and puts new ones there. The blocks, the views and
/// the sizes of the pages stay as they are, and so every address keeps its meaning.
///
/// A stream's task may allocate. So whenever one of these calls waits for a stream, the pool either
/// serves requests or refuses them, and never makes them wait for the outcome.
class sleep_state {
 public:
  explicit sleep_state(pool_state& pool)
      : pool_(pool), shell_(pool.shell_), saved_(pool.device()) {}

  /// Throws what `sleep` would for this pool at this time, whatever the options.
  void admit_sleep() const;
  /// Waits for the work that is queued, while the pool still serves its tasks.
  void await_queued_work();
  void sleep(const sleep_options& options, const std::function<pool_state&()>& host);
  void wake(const wake_options& options);
  /// Frees the copies of blocks that were freed while they slept.
  void trim();

 private:
  void refuse_in_capture() const;
  // These give the bytes that they have found no room for; or else 0. They leave pages blank, which
  // nobody can have yet, so they also take the ticket that whoever needs those pages waits for.
  std::size_t make_blank(const sleep_options& options, const std::function<pool_state&()>& host,
                         std::shared_ptr<void>& while_blank);
  std::size_t fill_pages(const wake_options& options, std::shared_ptr<void>& while_blank);
  void free_needless_copies();

  pool_state& pool_;
  pool_shell& shell_;
  long_lock one_call_;
  saved_contents saved_;
};

}  // namespace weir::detail
