// The shape of a model server. It captures a graph for each batch size, hands the whole GPU to
// another program, and wakes to replay the same graphs with the same results.
// Prefix sums stand in for the model's kernels.

#include <cuda.h>

#include <cstdlib>
#include <iostream>
#include <map>
#include <string>

#include <weir/cuda.hpp>
#include <weir/weir.hpp>

namespace {

constexpr std::size_t mib = 1 << 20;
constexpr std::size_t width = 256;
constexpr std::size_t largest_batch = 16;

void must(CUresult status) {
  if (status != CUDA_SUCCESS) throw weir::error("CUDA error " + std::to_string(status));
}

class server {
 public:
  explicit server(const weir::device& gpu) : stream_(gpu.make_stream()), pool_(gpu), sums_(gpu) {
    {
      const weir::label_scope named("weights");
      weights_ = pool_.allocate(64 * mib, stream_);
      stream_.fill(weights_, 1);
    }
    {
      const weir::label_scope named("cache");
      cache_ = pool_.allocate(gpu.usage().available_bytes / 4 * 3, stream_);
    }
    answer_ = pool_.allocate<unsigned>(1, stream_);
    const weir::graph_memory shared;
    for (std::size_t batch = 1; batch <= largest_batch; batch *= 2) {
      const weir::cuda::capture_scope declared(stream_, shared);
      must(cuStreamBeginCapture(native(), CU_STREAM_CAPTURE_MODE_GLOBAL));
      enqueue_layers(batch * width);
      CUgraph graph = nullptr;
      must(cuStreamEndCapture(native(), &graph));
      must(cuGraphInstantiate(&graphs_[batch], graph, 0));
      must(cuGraphDestroy(graph));
    }
  }
  server(const server&) = delete;
  server& operator=(const server&) = delete;
  ~server() {
    for (const auto& [batch, graph] : graphs_) cuGraphExecDestroy(graph);
  }

  /// One answer for each batch size.
  std::vector<unsigned> serve() {
    std::vector<unsigned> answers(graphs_.size());
    std::size_t next = 0;
    for (const auto& [batch, graph] : graphs_) {
      must(cuGraphLaunch(graph, native()));
      stream_.download(std::span(answers).subspan(next++, 1), answer_);
    }
    stream_.synchronize();
    return answers;
  }

  weir::pool& pool() { return pool_; }

 private:
  [[nodiscard]] CUstream native() const { return weir::cuda::native(stream_); }

  /// Whatever this allocates belongs to the graphs.
  void enqueue_layers(std::size_t count) {
    weir::scratchpad scratch(stream_, pool_);
    weir::buffer x = pool_.allocate<unsigned>(count, stream_);
    stream_.copy(x, weir::span(weights_).subspan(0, x.size()));
    for (int layer = 0; layer < 3; ++layer) {
      weir::buffer next = pool_.allocate<unsigned>(count, stream_);
      sums_.inclusive(x, next, count, scratch, stream_, {.total = answer_});
      stream_.copy(cache_, next);
      x = std::move(next);
    }
  }

  weir::stream stream_;
  weir::pool pool_;
  weir::scan<unsigned> sums_;
  weir::buffer weights_;
  weir::buffer cache_;
  weir::buffer answer_;
  std::map<std::size_t, CUgraphExec> graphs_;
};

/// The other program, which needs more than the server has left it.
void fill_the_gpu(const weir::device& gpu) {
  const weir::stream stream = gpu.make_stream();
  const weir::buffer all = weir::pool(gpu).allocate(gpu.info().memory_bytes / 4 * 3, stream);
  stream.fill(weir::span(all).subspan(0, 128 * mib), 0xCC);
  stream.synchronize();
  std::cout << "another program had " << all.size() / mib << " MiB\n";
}

}  // namespace

int main(int argc, char** argv) try {
  const weir::device gpu = weir::open("cuda");
  if (argc > 1) {
    fill_the_gpu(gpu);
    return 0;
  }
  must(cuCtxSetCurrent(weir::cuda::context(gpu)));
  server model(gpu);
  const std::vector<unsigned> before = model.serve();
  std::cout << before.size() << " graphs share " << model.pool().stats().graph_bytes << " bytes\n";

  model.pool().sleep({.except_labels = {"cache"}});
  std::cout << "asleep, the server holds " << model.pool().stats().held_bytes << " bytes\n"
            << std::flush;
  // NOLINTNEXTLINE(concurrency-mt-unsafe, bugprone-command-processor): it starts itself
  if (std::system(("'" + std::string(argv[0]) + "' other").c_str()) != 0) return 1;
  model.pool().wake();

  const bool same = model.serve() == before;
  std::cout << "awake, its answers " << (same ? "are the same" : "differ") << '\n';
  return same ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
