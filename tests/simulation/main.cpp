// weir_simulation STEPS [SEED]: plays one world after another, from that seed on, until it has
// taken so many steps. A failure names its seed, and `weir_simulation 1 SEED` then tells just
// that story.
//
// A refusal is a fault if there was room for the request all the while, and so is memory that is
// left in the end. `sim` runs a stream's work as soon as the host gives it a moment, so only the
// conformance suite shows that a request waits for a freed shared buffer.

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <tuple>

#include "simulation/world.hpp"

namespace weir::test::simulation {
namespace {

std::string last_words;

void say_last_words(int signal) {
  std::ignore = write(STDOUT_FILENO, last_words.data(), last_words.size());
  std::_Exit(signal);
}

}  // namespace

void fail(const std::string& why) {
  std::printf("broken: %s\n", why.c_str());
  std::fflush(stdout);
  say_last_words(1);
  std::abort();
}

}  // namespace weir::test::simulation

int main(int argc, char** argv) try {
  using namespace weir::test::simulation;
  if (argc < 2) throw std::invalid_argument("usage: weir_simulation STEPS [SEED]");
  for (const int each : {SIGABRT, SIGSEGV, SIGBUS, SIGFPE}) std::signal(each, say_last_words);
  const std::size_t wanted = std::stoull(argv[1]);
  world::tells_its_story = wanted == 1;
  tally seen;
  std::size_t steps = 0;
  for (std::uint64_t seed = argc > 2 ? std::stoull(argv[2]) : 1; steps < wanted; ++seed) {
    last_words = "replay it with: weir_simulation 1 " + std::to_string(seed) + "\n";
    world played(seed, seen);
    steps += played.play();
    if (seed % 64 != 0 || wanted == 1) continue;
    tally unused;
    world again(seed, unused);
    again.play();
    expect(again.digest() == played.digest(), "a seed decides everything");
  }
  std::printf("%zu steps\n", steps);
  for (const auto& [what, count] : seen) std::printf("%12zu %s\n", count, what.c_str());
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "weir_simulation: %s\n", failure.what());
  return 1;
}
