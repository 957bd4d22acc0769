// Exits while the threads of streams keep ending, each with an object of its own to destroy.
// With MinGW's runtime, any program can hang if it exits while another of its threads starts a
// thread. So this one has all the threads that it will need before it exits.

#include <atomic>
#include <chrono>
#include <string>
#include <thread>
#include <vector>

#include <weir/weir.hpp>

namespace {

weir::stream used_stream(const weir::device& cpu) {
  weir::stream stream = cpu.make_stream();
  weir::cpu::launch(stream, [] { thread_local const std::string own(100, 'x'); });
  stream.synchronize();
  return stream;
}

void use_streams_at_once(const weir::device& cpu, std::size_t count) {
  std::vector<weir::stream> streams;
  while (streams.size() < count) streams.push_back(used_stream(cpu));
}

}  // namespace

int main() {
  const weir::device cpu = weir::open("cpu");
  use_streams_at_once(cpu, 32);
  constexpr int callers = 3;
  static std::atomic<int> begun = 0;
  for (int i = 0; i < callers; ++i) {
    std::thread([cpu] {
      ++begun;
      for (;;) used_stream(cpu);
    }).detach();
  }
  while (begun != callers) std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
}
