#include "timing.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <future>
#include <optional>
#include <thread>

#include <fmt/core.h>

#include <weir/error.hpp>

namespace weir::bench {
double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double worst(const std::vector<double>& values) {
  return *std::max_element(values.begin(), values.end());
}

std::vector<double> alternate(const std::vector<trial>& trials, int rounds, int warm_ups) {
  std::vector<std::vector<double>> samples(trials.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < trials.size(); ++i) {
      for (int run = 0; run < warm_ups; ++run) trials[i]();
      samples[i].push_back(trials[i]());
    }
  }
  std::vector<double> medians(trials.size());
  std::transform(samples.begin(), samples.end(), medians.begin(), median);
  return medians;
}

cost cost_in_a_child(const std::function<void()>& work) {
  rusage usage{};
  int status = 0;
  std::fflush(stdout);
  const double seconds = seconds_of([&] {
    const pid_t child = fork();
    if (child == 0) work(), _exit(0);
    wait4(child, &status, 0, &usage);
  });
  if (status != 0) throw error("a measured process failed");
  return {seconds, static_cast<double>(usage.ru_maxrss) * 1024};
}

double worst_of_processes(std::size_t count, const std::function<trial()>& make) {
  struct meeting {
    std::atomic<std::size_t> warm{0};
    std::atomic<double> most{0};
  };
  void* const page =
      mmap(nullptr, sizeof(meeting), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw error("cannot share a page");
  meeting& all = *new (page) meeting;
  const auto take_part = [&] {
    const trial own = make();
    own();
    for (++all.warm; all.warm != count;) std::this_thread::yield();
    const double measured = own();
    for (double most = 0; most < measured && !all.most.compare_exchange_weak(most, measured);) {
    }
  };
  std::vector<std::future<cost>> children;
  while (children.size() < count)
    children.push_back(std::async(std::launch::async, [&] { return cost_in_a_child(take_part); }));
  for (std::future<cost>& each : children) each.get();
  const double most = all.most;
  munmap(page, sizeof(meeting));
  return most;
}

void measure_on(const char* name, std::string_view what, void (*measure)(const device&)) {
  print_heading(fmt::format("{} on {}", what, name));
  std::optional<device> on;
  try {
    on = open(name);
  } catch (const error& missing) {
    return print_skipped(missing.what());
  }
  print_remark("on " + on->info().description);
  measure(*on);
}

}  // namespace weir::bench
