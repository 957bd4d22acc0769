#pragma once

#include <string_view>

namespace weir::cli {

/// A bar on standard error if that is a terminal, which is wiped in the end.
class progress_bar {
 public:
  explicit progress_bar(std::string_view doing);
  progress_bar(const progress_bar&) = delete;
  progress_bar& operator=(const progress_bar&) = delete;
  ~progress_bar();

  void show(double share);

 private:
  std::string_view doing_;
  bool on_a_terminal_;
  int percent_ = -1;
};

}  // namespace weir::cli
