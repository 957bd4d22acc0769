// Memory for graphs. To a pool, a captured stream is another stream: a *lane*, whose work is not
// done for as long as the graph may run. So what is freed on it can serve only that graph.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "device/stream_state.hpp"

namespace weir::detail {

enum class graph_rule {
  /// Each capture comes after all earlier ones, on whichever streams.
  between_graphs,
  /// PyTorch's private pools: a lane stands for its stream also outside captures, and no more.
  by_stream,
};

/// What the graphs that share their memory have in common.
class graph_state : public std::enable_shared_from_this<graph_state> {
 public:
  struct mark {
    std::weak_ptr<graph_lane> lane;
    epoch passed;
  };

  explicit graph_state(graph_rule rule) : rule_(rule) {}

  [[nodiscard]] graph_rule rule() const { return rule_; }
  /// None of the graphs runs, or ever will again.
  [[nodiscard]] bool has_ended() const { return ended_; }

  std::shared_ptr<graph_lane> lane_for(stream_state& real);
  /// No capture is under way, so the next one's streams may have the lanes that there are. Captures
  /// on ever new streams then need no more lanes than one of them has branches.
  void release_lanes();
  std::vector<mark> seal_lanes();
  void keep_until_end(const std::shared_ptr<void>& object);
  /// It calls no driver on this thread.
  void end() noexcept;

 private:
  struct known_lane {
    std::uint64_t stream;  ///< 0 once it is released.
    std::weak_ptr<graph_lane> lane;
  };

  graph_rule rule_;
  std::atomic<bool> ended_{false};
  long_lock lanes_lock_;
  std::vector<known_lane> lanes_;
  long_lock kept_lock_;
  std::vector<std::shared_ptr<void>> kept_;
};

/// Counts the memories that have ended, so that a pool need not ask each of its own.
inline std::atomic<std::uint64_t> ended_graph_memories{0};

/// Each graph holds this, and so does a `weir::graph_memory`.
class graph_owner {
 public:
  explicit graph_owner(graph_rule rule) : state(std::make_shared<graph_state>(rule)) {}
  graph_owner(const graph_owner&) = delete;
  graph_owner& operator=(const graph_owner&) = delete;
  ~graph_owner() { state->end(); }

  const std::shared_ptr<graph_state> state;
};

/// It takes no commands. Its fences and waits only note the order inside a capture.
class graph_lane final : public stream_state {
 public:
  graph_lane(stream_state& real, std::shared_ptr<graph_state> graph);

  [[nodiscard]] graph_lane* as_lane() override { return this; }
  [[nodiscard]] const std::shared_ptr<graph_state>& graph() const { return graph_; }
  /// The stream that it was made for. Null once nothing else keeps that.
  [[nodiscard]] std::shared_ptr<stream_state> real() const { return real_.lock(); }
  [[nodiscard]] bool closed() const override { return graph_->has_ended(); }

  void upload(const location& /*to*/, const void* /*from*/) override { refuse(); }
  void download(void* /*to*/, const location& /*from*/) override { refuse(); }
  void fill(const location& /*to*/, std::uint8_t /*value*/) override { refuse(); }
  void relocate(const location& /*to*/, const location& /*from*/) override { refuse(); }
  bool retain_until_done(const std::shared_ptr<void>& object) override;

 private:
  bool signal(epoch /*ending*/) override { return false; }
  epoch query() override { return graph_->has_ended() ? sealed() : 0; }
  void block_host(epoch /*sealed*/) override { refuse(); }
  void block_stream(stream_state& /*other*/, epoch /*sealed*/) override {}
  [[noreturn]] static void refuse();

  std::weak_ptr<stream_state> real_;
  std::shared_ptr<graph_state> graph_;
};

/// An event inside the capture that `real` is in.
event record_in_capture(stream_state& real, const std::shared_ptr<graph_lane>& lane);

}  // namespace weir::detail
