// Most figures are ratios, so the rivals are timed in alternation and meet the same noise.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <weir/device.hpp>

#include "rows.hpp"

namespace weir::bench {

double median(std::vector<double> values);
double worst(const std::vector<double>& values);

template <class Work>
double seconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

struct cost {
  double seconds;
  double peak_bytes;
};

/// In a process of its own, whose peak memory is then the work's. It must end with status 0.
cost cost_in_a_child(const std::function<void()>& work);

/// Does its work once, and gives what that measured.
using trial = std::function<double()>;

/// As many processes as that, which share nothing. Each warms up with a trial that `make` gives it,
/// and then all run theirs at once. Gives the most that one measured.
double worst_of_processes(std::size_t count, const std::function<trial()>& make);

/// Runs each trial in turn, `rounds` times. In each turn it first runs `warm_ups` times, for the
/// caches and the branch predictor. Gives each trial's median.
std::vector<double> alternate(const std::vector<trial>& trials, int rounds, int warm_ups = 1);

/// Prints a heading, and then calls `measure` or says why the device is skipped.
void measure_on(const char* name, std::string_view what, void (*measure)(const device&));

}  // namespace weir::bench
