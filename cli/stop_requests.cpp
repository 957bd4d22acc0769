#include "stop_requests.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>

#include <weir/error.hpp>

namespace weir::cli {
namespace {

std::atomic<int> caught_signal{0};

void note_signal(int number) {
  caught_signal = number;
  std::signal(number, SIG_DFL);
}

}  // namespace

// Linux could send a signal when the parent ends, but does so when one of its threads does, and a
// Go program's threads come and go.
stop_requests::stop_requests(bool ends_with_parent) {
  if (ends_with_parent) parent_ = getppid();
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(number, note_signal) == SIG_IGN) std::signal(number, SIG_IGN);  // as by nohup
  }
}

stop_requests::~stop_requests() {
  if (caught_signal != 0) std::raise(caught_signal);
}

void stop_requests::check() const {
  if (caught_signal != 0) throw error("the run was stopped by a signal");
  if (parent_ && getppid() != *parent_) throw error("the process that started this run has ended");
}

}  // namespace weir::cli
