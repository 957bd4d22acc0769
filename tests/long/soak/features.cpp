// Graphs, sharing, spilling, scratchpads and stalls, among the other threads' work.

#include <weir/cuda.hpp>
#include <weir/sharing.hpp>

#include "backends/cuda/api.hpp"
#include "os/descriptor.hpp"
#include "support/drivers.hpp"
#include "worker.hpp"

namespace weir::test::soak {
namespace {

using detail::backend_kind;

template <class... Arguments>
void call_cuda(const char* name, Arguments... arguments) {
  if (driver_function<int(Arguments...)>("libcuda.so.1", name)(arguments...) != 0)
    throw std::runtime_error(std::string(name) + " failed");
}

/// Gives what replays it. `record` does not throw.
std::function<void()> capture_on_cuda(const device& gpu, const stream& on,
                                      const std::function<void()>& record) {
  const cuda::capture_scope declared(on);
  const detail::in_context scope(cuda::context(gpu));
  void* graph = nullptr;
  void* executable = nullptr;
  call_cuda("cuStreamBeginCapture_v2", cuda::native(on), 0);
  record();
  call_cuda("cuStreamEndCapture", cuda::native(on), &graph);
  call_cuda("cuGraphInstantiateWithFlags", &executable, graph, 0ULL);
  call_cuda("cuGraphDestroy", graph);
  return [gpu, on, kept = std::shared_ptr<void>(executable, [](void* unused) {
                     driver_function<int(void*)>("libcuda.so.1", "cuGraphExecDestroy")(unused);
                   })] {
    const detail::in_context launching(cuda::context(gpu));
    call_cuda("cuGraphLaunch", kept.get(), cuda::native(on));
  };
}

}  // namespace

// It passes a value through a chain of temporaries, into a block from before the capture.
void worker::capture_a_graph() {
  if (!world_.simulated && world_.backend != backend_kind::cuda) return;
  graph made{world_.gpu.make_stream(), nullptr, {}, static_cast<std::uint8_t>(random_())};
  const stream& on = *made.on;
  made.result = world_.blocks->allocate(256, on);
  bool whole = false;
  const auto record = [&] {
    whole = world_.attempt([&] {
      buffer last;
      for (std::size_t left = 1 + random_() % 8; left != 0; --left) {
        buffer next = world_.blocks->allocate(256 + any_size(world_.now.scale), on);
        count_operations(2);
        on.fill(world_.touched(next, 0), static_cast<std::uint8_t>(~made.value));
        const span first = span(next).subspan(0, 256);
        last.size() == 0 ? on.fill(first, made.value) : on.copy(first, span(last).subspan(0, 256));
        last = std::move(next);
      }
      on.copy(made.result, span(last).subspan(0, 256));
    });
  };
  if (world_.simulated) {
    made.replay = [on, captured = sim::capture(on, record)] { sim::replay(on, captured); };
  } else {
    made.replay = capture_on_cuda(world_.gpu, on, record);
  }
  if (!whole) return;
  graphs_.at(random_() % graphs_.size()) = std::move(made);
  ++world_.seen.graphs;
}

void worker::replay_a_graph() {
  const graph& chosen = graphs_.at(random_() % graphs_.size());
  if (!chosen.replay) return;
  chosen.on->fill(chosen.result, static_cast<std::uint8_t>(~chosen.value));
  chosen.replay();
  world_.expect(*chosen.on, chosen.result, chosen.value);
}

// The process is its own peer.
void worker::share_a_block() {
  if (world_.simulated || !world_.has_pages) return;
  const auto [here, there] = detail::make_flag();
  const stream writer = world_.any_stream(random_);
  const stream reader = world_.gpu.make_stream();
  const auto value = static_cast<std::uint8_t>(random_());
  shared_buffer sent = world_.blocks->allocate_shared(any_size(1), writer);
  count_operations(2);
  writer.fill(sent, value);
  send(here.get(), sent);
  send(here.get(), writer.record());
  const shared_buffer received = receive_buffer(there.get(), reader);
  reader.wait(receive_event(there.get()));
  sent.reset();
  world_.expect(reader, received, value);
  ++world_.seen.shared;
}

// Other threads move it out and back meanwhile. It is locked while commands name it.
void worker::spill_a_buffer() {
  filled_spillable& slot = spillables_.at(random_() % spillables_.size());
  if (filled_spillable ending = std::exchange(slot, {}); ending.home) {
    ending.block.lock();
    count_operations(1);
    world_.expect(*ending.home, world_.touched(ending.block, ending.value), ending.value);
  }
  const stream on = world_.any_stream(random_);
  const auto value = static_cast<std::uint8_t>(random_());
  spillable_buffer made = world_.blocks->allocate_spillable(any_size(world_.now.scale), on);
  count_operations(1);
  made.lock();
  on.fill(world_.touched(made, value), value);
  made.unlock();
  slot = {on, std::move(made), value};

  if (world_.now.streams_stall) return;  // a move waits for the buffer's streams
  std::vector<std::uint64_t> moved;
  const std::shared_ptr<void> in_the_end(nullptr,
                                         [&](void*) { world_.seen.moves += moved.size(); });
  if (one_in(2)) return world_.blocks->bring_back(on, moved);
  std::ignore =
      world_.blocks->allocate_making_room(1 + random_() % (mib * world_.now.scale), on, moved);
}

void worker::use_a_scratchpad() {
  const stream on = world_.any_stream(random_);
  scratchpad scratch(on, *world_.blocks);
  std::vector<std::pair<span, std::uint8_t>> parts;
  for (std::size_t left = 1 + random_() % 4; left != 0; --left) {
    const auto value = static_cast<std::uint8_t>(random_());
    const span part =
        world_.touched(scratch.allocate(memory::device, any_size(world_.now.scale)), value);
    on.fill(part, value);
    parts.emplace_back(part, value);
  }
  for (const auto& [part, value] : parts) world_.expect(on, part, value);
  ++world_.seen.scratchpads;
}

// The second waits for the first, and the first for this thread, which meanwhile waits for others.
// If the pool has any of those wait for the two, nothing moves again.
void worker::stall_two_streams() {
  const std::array stalled{world_.gpu.make_stream(), world_.gpu.make_stream()};
  std::array<filled_block, 8> behind;
  gate closed(world_.gpu, stalled[0]);
  for (std::size_t step = 0; step < 40; ++step) {
    const stream& next = stalled.at(step % 2);
    next.wait(stalled.at(1 - step % 2).record());
    filled_block& slot = behind.at(step % behind.size());
    if (slot.home) count_operations(1);
    slot = {};
    allocate_and_fill(slot, next, *world_.blocks, world_.now.scale);

    filled_block passing;
    allocate_and_fill(passing, world_.any_stream(random_), *world_.blocks, world_.now.scale);
    if (one_in(4)) passing.home->synchronize();
    check_and_free(std::move(passing));
  }
  closed.open();
  for (filled_block& each : behind) check_and_free(std::move(each));
  ++world_.seen.stalls;
}

}  // namespace weir::test::soak
