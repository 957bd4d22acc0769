#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

#include <weir/error.hpp>

namespace weir::test {

/// Forks. Gives whether `work()` returns true there within 20 seconds.
template <class Work>
bool succeeds_in_a_child(Work work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    try {
      _exit(work() ? 0 : 1);
    } catch (const std::exception& failure) {
      std::fprintf(stderr, "the child threw: %s\n", failure.what());
      _exit(2);
    }
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

template <class Work>
bool throws_about_the_fork(Work work) try {
  work();
  return false;
} catch (const error& failure) {
  return std::string_view(failure.what()).find("forked") != std::string_view::npos;
}

}  // namespace weir::test
