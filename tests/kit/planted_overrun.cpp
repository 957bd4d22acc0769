// planted_overrun none|overrun: for Compute Sanitizer, which the kit runs it under. The pool is an
// ordinary one, so only WEIR_CHECKED can bring the bug to light.

#include <iostream>
#include <string_view>
#include <vector>

#include <weir/cuda.hpp>
#include <weir/weir.hpp>

extern const void* const overrun_kernels;

int main(int argc, char** argv) try {
  constexpr unsigned words = 1000;
  const bool overruns = argc == 2 && std::string_view(argv[1]) == "overrun";
  const weir::device gpu = weir::open("cuda");
  const weir::cuda::program kernels(gpu, overrun_kernels);
  const weir::stream work = gpu.make_stream();
  weir::pool memory(gpu);
  const auto number = [&](weir::span block, unsigned count) {
    weir::cuda::launch(work, kernels.kernel("number_words"), {.block = {64}}, block, count, 1U);
  };

  // The tool must find no fault with a block that is freed while its kernel is queued.
  number(memory.allocate<unsigned>(words, work), words);
  const weir::buffer block = memory.allocate<unsigned>(words, work);
  const weir::buffer neighbour = memory.allocate<unsigned>(words, work);
  number(neighbour, words);
  number(block, overruns ? words + 1 : words);
  std::vector<unsigned> found(words);
  work.download(std::span(found), block);
  work.synchronize();
  std::cout << "the last word is " << found.back() << '\n';
  return 0;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 2;
}
