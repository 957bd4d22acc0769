// weir cannot see a program's own launches. So a thread that takes the span of a buffer which can
// move has a *claim* on it, until it is sure to have enqueued the work: a stream's own call has
// been given that span, or the thread has synchronized a stream, or has ended.
#pragma once

#include <memory>

#include <weir/span.hpp>

namespace weir::detail {

/// The claims on one buffer, while it is in one place. Its owner's lock guards it.
class span_claims {
 public:
  /// For the calling thread. `whole` is the buffer's span.
  void add(span whole);
  [[nodiscard]] bool has_another_threads(span whole) const;

 private:
  std::shared_ptr<const char> token_;  // each thread with a claim has one copy
};

/// Ends one of the calling thread's claims on the buffer that `used` is a part of, if it has any.
void end_claim(span used) noexcept;
void end_all_claims() noexcept;

}  // namespace weir::detail
