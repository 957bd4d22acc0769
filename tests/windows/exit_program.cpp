// Exits while the threads of streams keep ending, each with an object of its own to destroy.

#include <chrono>
#include <string>
#include <thread>

#include <weir/weir.hpp>

int main() {
  for (int i = 0; i < 3; ++i) {
    std::thread([cpu = weir::open("cpu")] {
      for (;;) {
        const weir::stream brief = cpu.make_stream();
        weir::cpu::launch(brief, [] { thread_local const std::string own(100, 'x'); });
        brief.synchronize();
      }
    }).detach();
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
}
