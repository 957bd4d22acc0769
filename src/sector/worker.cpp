#include "sector/worker.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "core/sizes.hpp"
#include "device/access.hpp"
#include "poseidon/engine.hpp"

namespace weir::detail {
namespace {

/// On a GPU, one tree's kernels hide the other's downloads. On `cpu`, each kernel has all the
/// cores.
std::array<stream, 2> streams_for_trees(const device& on) {
  const stream first = on.make_stream();
  return {first, backend_of(on) == backend_kind::cpu ? first : on.make_stream()};
}

}  // namespace

sector_worker::sector_worker(const poseidon::hasher& kernels, const sector_layout& layout,
                             sector_store& store, task_threads& readers,
                             std::optional<std::size_t> budget_bytes)
    : kernels_(kernels),
      layout_(layout),
      store_(store),
      readers_(readers),
      layers_(store.layers().size()),
      device_(access::state(kernels).owner()),
      batch_(choose_batch(budget_bytes)),
      uploads_(device_.make_stream()),
      streams_(streams_for_trees(device_)),
      on_device_(device_, pool_for(memory::device, batch_)),
      pinned_(device_, pool_for(memory::pinned, batch_)),
      checks_(layout, device_.info().name) {
  for (buffer& each : workspaces_) each = on_device_.allocate(workspace_bytes(batch_), uploads_);
  for (slot& each : slots_) {
    each.staged = pinned_.allocate(input_bytes(batch_), uploads_);
    each.input = on_device_.allocate(input_bytes(batch_), uploads_);
    each.results = pinned_.allocate(2 * workspace_bytes(batch_), uploads_);
  }
}

std::size_t sector_worker::input_bytes(std::size_t batch) const {
  return (layers_ + 1) * batch * sizeof(node);
}

/// Also the most that one batch can bring back of one tree.
std::size_t sector_worker::workspace_bytes(std::size_t batch) const {
  return poseidon::tree_builder::workspace_bytes({layout_.leaves, batch});
}

pool_options sector_worker::pool_for(memory kind, std::size_t batch) const {
  const memory_traits traits = access::state(device_).traits(kind);
  const std::size_t alignment = std::max(traits.alignment, pool::default_alignment);
  const std::size_t input = round_up(input_bytes(batch), alignment);
  const std::size_t trees = 2 * round_up(workspace_bytes(batch), alignment);
  const std::size_t bytes =
      round_up(kind == memory::device ? slot_count * input + trees : slot_count * (input + trees),
               std::max(traits.page_bytes, alignment));
  return {.budget = bytes, .kind = kind, .initial_bytes = bytes};
}

std::size_t sector_worker::choose_batch(std::optional<std::size_t> budget_bytes) const {
  const std::size_t least = layout_.block_nodes();
  const std::size_t room = device_.usage().available_bytes / 2;
  for (std::size_t batch = std::min(layout_.leaves, access::state(kernels_).ample_batch());;
       batch /= 2) {
    const std::size_t on_device = pool_for(memory::device, batch).initial_bytes;
    const std::size_t all = on_device + pool_for(memory::pinned, batch).initial_bytes;
    if (all <= budget_bytes.value_or(all) && (on_device <= room || batch == least)) return batch;
    if (batch == least) {
      throw invalid_argument(fmt::format("the budget leaves {} {}, but it needs {} bytes at least",
                                         device_.info().name, format_bytes(*budget_bytes), all));
    }
  }
}

std::span<node> sector_worker::staged_input(const slot& batch, std::size_t index) const {
  return span(batch.staged).as<node>().subspan(index * batch_, batch_);
}

const stream& sector_worker::stream_of(tree_kind kind) const {
  return streams_.at(static_cast<std::size_t>(kind));
}

void sector_worker::run(std::atomic<std::size_t>& next_tree, const std::atomic<bool>& stop,
                        const std::function<void(std::size_t)>& done) {
  try {
    for (std::size_t tree = 0; !stop && (tree = next_tree++) < layout_.base_trees;) {
      build_tree(tree, stop, done);
    }
    for (std::size_t i = 0; i < slot_count; ++i) await(slots_.at((batches_ + i) % slot_count));
  } catch (...) {
    abandon();
    throw;
  }
}

void sector_worker::await(slot& batch) {
  if (batch.checked.valid()) batch.checked.get();
  if (batch.written.valid()) batch.written.get();
}

void sector_worker::abandon() noexcept {
  for (const slot& batch : slots_) {
    if (batch.checked.valid()) batch.checked.wait();
    if (batch.written.valid()) batch.written.wait();
  }
  for (const stream& each : {uploads_, streams_[0], streams_[1]}) {
    try {
      each.synchronize();
    } catch (...) {
      // The first failure is the one to report.
    }
  }
}

void sector_worker::build_tree(std::size_t base_tree, const std::atomic<bool>& stop,
                               const std::function<void(std::size_t)>& done) {
  slot* batch = nullptr;
  const auto sink_for = [&](tree_kind kind) {
    return [&, kind](const poseidon::row_part& part) {
      const bool is_staged = kind == tree_kind::replica && part.row == 0;
      batch->parts.push_back(
          {kind, part.row, part.first,
           is_staged ? staged_input(*batch, layers_) : fetch(*batch, kind, part.nodes)});
    };
  };
  const poseidon::tree_shape shape{layout_.leaves, batch_};
  std::optional<poseidon::column_tree_builder> columns;
  if (layers_ != 0) {
    columns.emplace(kernels_, layers_, shape, workspaces_[0], streams_[0],
                    sink_for(tree_kind::columns));
  }
  poseidon::tree_builder replica(kernels_, shape, workspaces_[1], streams_[1],
                                 sink_for(tree_kind::replica));

  for (std::size_t leaf = 0; leaf < layout_.leaves && !stop; leaf += batch_) {
    batch = &slots_.at(batches_++ % slot_count);
    await(*batch);
    batch->base_tree = base_tree;
    batch->first = base_tree * layout_.leaves + leaf;
    batch->parts.clear();
    timed(spent_.reading, [&] { read(*batch); });

    const span input = batch->input;
    uploads_.upload(input, span(batch->staged).as<node>());
    const event uploaded = uploads_.record();
    for (const stream& each : streams_) each.wait(uploaded);
    batch->result_nodes = 1;  // the first holds the columns' fault
    if (columns) {
      columns->add(input, batch_);
      streams_[0].download(span(batch->results).as<std::uint32_t>().first(1), columns->fault());
    }
    const std::size_t bytes = batch_ * sizeof(node);
    replica.add(input.subspan(layers_ * bytes, bytes), batch_);
    batch->hashed = {streams_[0].record(), streams_[1].record()};

    batch->checked = checker_.submit([this, batch] { check(*batch); });
    batch->written = writer_.submit([this, batch, &done] {
      write(*batch);
      done(batch_);
    });
  }
}

// The last layer is read with the replica's nodes, while it is in a core's cache.
void sector_worker::read(const slot& batch) const {
  const std::size_t others = excess(layers_, 1);
  const std::size_t piece = std::min(batch_, replica_writer::piece_nodes);
  readers_.for_each(others + batch_ / piece, [&](std::size_t task) {
    if (task < others) return store_.read_layer(task, staged_input(batch, task), batch.first);
    const std::size_t at = (task - others) * piece;
    store_.read_leaves(batch.first + at, staged_input(batch, others).subspan(at, piece),
                       staged_input(batch, layers_).subspan(at, piece));
  });
}

nodes sector_worker::fetch(slot& batch, tree_kind kind, span from) const {
  const std::span to =
      span(batch.results).subspan(batch.result_nodes * sizeof(node), from.size()).as<node>();
  stream_of(kind).download(to, from);
  batch.result_nodes += to.size();
  return to;
}

void sector_worker::check(const slot& batch) {
  timed(spent_.waiting_for_the_device, [&] {
    for (const event& each : batch.hashed) each.synchronize();
  });
  timed(spent_.checking, [&] {
    if (layers_ != 0 && span(batch.results).as<std::uint32_t>()[0] != 0) {
      for (std::size_t i = 0; i < layers_; ++i)
        check_in_field(store_.layers()[i], staged_input(batch, i), batch.first);
      checks_.report_mismatch("range check");
    }
    for (const tree_part& part : batch.parts) {
      if (part.kind == tree_kind::columns && part.row == 0)
        checks_.check_columns(span(batch.staged).as<node>().first(layers_ * batch_), part);
      checks_.check(part);
    }
  });
}

void sector_worker::write(const slot& batch) {
  for (const event& each : batch.hashed) each.synchronize();
  timed(spent_.writing, [&] {
    for (const auto& [kind, row, first, made] : batch.parts) {
      if (row < layout_.first_stored_row(kind)) continue;
      store_.tree(kind, batch.base_tree).write(made, layout_.row_start(kind, row) + first);
    }
  });
}

void sector_worker::add_figures_to(sector_result& result) const {
  result.spent.reading += spent_.reading;
  result.spent.waiting_for_the_device += spent_.waiting_for_the_device;
  result.spent.checking += spent_.checking;
  result.spent.writing += spent_.writing;
  if (result.batch_columns == 0 || batch_ < result.batch_columns) result.batch_columns = batch_;
  for (const pool_stats& each : {on_device_.stats(), pinned_.stats()}) {
    result.peak_held_bytes += each.peak_held_bytes;
    result.driver_allocations += each.driver_allocations;
    result.memory_calls += each.memory_calls;
  }
}

}  // namespace weir::detail
