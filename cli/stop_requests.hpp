#pragma once

#include <sys/types.h>

#include <optional>

namespace weir::cli {

/// Lets a long run clean up before SIGINT, SIGTERM or SIGHUP ends the process, which happens when
/// this object ends. A second signal does not wait.
class stop_requests {
 public:
  /// With `ends_with_parent`, the end of the parent process is a request too.
  explicit stop_requests(bool ends_with_parent);
  stop_requests(const stop_requests&) = delete;
  stop_requests& operator=(const stop_requests&) = delete;
  ~stop_requests();

  /// Throws `weir::error` if there has been one.
  void check() const;

 private:
  std::optional<pid_t> parent_;
};

}  // namespace weir::cli
