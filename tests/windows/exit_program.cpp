// Exits while the threads of many streams are ending, each with an object of its own to destroy,
// and just after more streams have begun.

#include <string>
#include <vector>

#include <weir/weir.hpp>

namespace {

std::vector<weir::stream> busy_streams(const weir::device& cpu, std::size_t count) {
  std::vector<weir::stream> streams;
  while (streams.size() < count) {
    streams.push_back(cpu.make_stream());
    weir::cpu::launch(streams.back(), [] { thread_local const std::string own(100, 'x'); });
  }
  return streams;
}

}  // namespace

int main() {
  const weir::device cpu = weir::open("cpu");
  const std::vector<weir::stream> idle = busy_streams(cpu, 48);
  for (const weir::stream& each : idle) each.synchronize();
  busy_streams(cpu, 16);
}
