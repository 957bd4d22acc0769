#include "sector/worker.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "core/sizes.hpp"
#include "device/access.hpp"
#include "poseidon/engine.hpp"
#include "poseidon/permutation.hpp"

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
                             const sector_store& store, std::optional<std::size_t> budget_bytes)
    : kernels_(kernels),
      layout_(layout),
      store_(store),
      device_(access::state(kernels).owner()),
      batch_(choose_batch(budget_bytes)),
      uploads_(device_.make_stream()),
      streams_(streams_for_trees(device_)),
      on_device_(device_, pool_for(memory::device, batch_)),
      pinned_(device_, pool_for(memory::pinned, batch_)) {
  for (buffer& each : workspaces_) each = on_device_.allocate(workspace_bytes(batch_), uploads_);
  for (slot& each : slots_) {
    each.staged = pinned_.allocate(input_bytes(batch_), uploads_);
    each.input = on_device_.allocate(input_bytes(batch_), uploads_);
    each.results = pinned_.allocate(2 * workspace_bytes(batch_), uploads_);
  }
}

std::size_t sector_worker::input_bytes(std::size_t batch) const {
  return (layout_.layers + 1) * batch * sizeof(node);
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
  const std::size_t least = std::min(layout_.leaves, encoding_journal::most_block_nodes);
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
    if (last_written_.valid()) last_written_.get();
  } catch (...) {
    if (last_written_.valid()) last_written_.wait();
    for (const stream& each : {uploads_, streams_[0], streams_[1]}) {
      try {
        each.synchronize();
      } catch (const error&) {
        // The first failure is the one to report.
      }
    }
    throw;
  }
}

void sector_worker::build_tree(std::size_t base_tree, const std::atomic<bool>& stop,
                               const std::function<void(std::size_t)>& done) {
  slot* batch = nullptr;
  const auto sink_for = [&](tree_kind kind) {
    return [&, kind](const poseidon::row_part& part) {
      if (part.row != 0 && part.row < layout_.first_stored_row(kind)) return;
      batch->parts.push_back({kind, part.row, part.first, fetch(*batch, kind, part.nodes)});
    };
  };
  const poseidon::tree_shape shape{layout_.leaves, batch_};
  poseidon::column_tree_builder columns(kernels_, layout_.layers, shape, workspaces_[0],
                                        streams_[0], sink_for(tree_kind::columns));
  poseidon::tree_builder replica(kernels_, shape, workspaces_[1], streams_[1],
                                 sink_for(tree_kind::replica));

  for (std::size_t leaf = 0; leaf < layout_.leaves && !stop; leaf += batch_) {
    batch = &slots_.at(batches_++ % slot_count);
    if (batch->written.valid()) batch->written.get();
    batch->base_tree = base_tree;
    batch->first = base_tree * layout_.leaves + leaf;
    batch->parts.clear();
    timed(spent_.reading, [&] { read(*batch); });

    const span input = batch->input;
    uploads_.upload(input, span(batch->staged).as<node>());
    const event uploaded = uploads_.record();
    for (const stream& each : streams_) each.wait(uploaded);
    const std::size_t bytes = batch_ * sizeof(node);
    batch->result_nodes = tree_kinds.size();  // the first two hold the faults
    columns.add(input, batch_);
    replica.add_sums(input.subspan(layout_.layers * bytes, bytes),
                     input.subspan((layout_.layers - 1) * bytes, bytes), batch_);
    for (std::size_t i = 0; i < streams_.size(); ++i) {
      streams_.at(i).download(std::span(span(batch->results).as<node>()[i]).first(4),
                              i == 0 ? columns.fault() : replica.fault());
      batch->hashed.at(i) = streams_.at(i).record();
    }

    last_written_ = batch->written =
        std::async(std::launch::async, [this, batch, &done, before = last_written_]() mutable {
          if (before.valid()) std::exchange(before, {}).get();
          finish(*batch);
          done(batch_);
        });
  }
}

void sector_worker::read(const slot& batch) const {
  std::vector<std::future<void>> layers;
  for (std::size_t i = 0; i < layout_.layers; ++i) {
    layers.push_back(std::async(
        std::launch::async, [&, i] { store_.layer(i).read(staged_input(batch, i), batch.first); }));
  }
  const std::span data = staged_input(batch, layout_.layers);
  store_.replica().source().read(data, batch.first);
  for (std::future<void>& each : layers) each.get();
  store_.replica().restore(data, staged_input(batch, layout_.layers - 1), batch.first);
}

std::span<const node> sector_worker::fetch(slot& batch, tree_kind kind, span from) const {
  const std::span to =
      span(batch.results).subspan(batch.result_nodes * sizeof(node), from.size()).as<node>();
  stream_of(kind).download(to, from);
  batch.result_nodes += to.size();
  return to;
}

void sector_worker::finish(const slot& batch) {
  timed(spent_.waiting_for_the_device, [&] {
    for (const event& each : batch.hashed) each.synchronize();
  });
  timed(spent_.checking, [&] { check(batch); });
  timed(spent_.writing, [&] {
    for (const auto& [kind, row, first, nodes] : batch.parts) {
      if (row < layout_.first_stored_row(kind)) {
        store_.replica().write(nodes, staged_input(batch, layout_.layers), batch.first);
      } else {
        store_.tree(kind, batch.base_tree).rows.write(nodes, layout_.row_start(kind, row) + first);
      }
    }
  });
  if ((batch.first + batch_) % layout_.leaves != 0) return;
  timed(spent_.checking, [&] { audit(batch.base_tree); });
}

// Every sum is checked, because a wrong one would overwrite the only copy of its data.
void sector_worker::check(const slot& batch) const {
  const std::span results = span(batch.results).as<std::uint32_t>();
  if ((results[0] | results[sizeof(node) / sizeof(results[0])]) != 0) refuse_outside_nodes(batch);
  const std::span data = staged_input(batch, layout_.layers);
  const std::span keys = staged_input(batch, layout_.layers - 1);
  for (const made_part& part : batch.parts) {
    if (part.row == 0 && part.kind == tree_kind::columns) {
      const std::size_t sample = random_below(batch_);
      std::vector<node> column(layout_.layers);
      for (std::size_t i = 0; i < column.size(); ++i) column[i] = staged_input(batch, i)[sample];
      if (hash_plainly(column) != part.nodes[sample]) {
        report_mismatch(fmt::format("hash of column {}", batch.first + sample));
      }
    } else if (part.row == 0) {
      for (std::size_t i = 0; i < batch_; ++i) {
        if (add_nodes(data[i], keys[i]) == part.nodes[i]) continue;
        report_mismatch(fmt::format("node {} of the replica", batch.first + i));
      }
    }
  }
}

void sector_worker::refuse_outside_nodes(const slot& batch) const {
  for (std::size_t input = 0; input <= layout_.layers; ++input) {
    const std::span nodes = staged_input(batch, input);
    const auto outside = std::find_if_not(nodes.begin(), nodes.end(), in_field);
    if (outside == nodes.end()) continue;
    const file& source = input < layout_.layers ? store_.layer(input) : store_.replica().source();
    throw invalid_argument(
        fmt::format("{}: node {} is not in the field", source.where().string(),
                    batch.first + static_cast<std::size_t>(outside - nodes.begin())));
  }
  report_mismatch("range check");
}

void sector_worker::audit(std::size_t base_tree) const {
  for (const tree_kind kind : tree_kinds) {
    const std::size_t lowest = std::max<std::size_t>(layout_.first_stored_row(kind), 1);
    for (std::size_t row = lowest; row <= layout_.height; ++row) {
      const std::size_t sample = random_below(layout_.row_length(row));
      if (store_.tree(kind, base_tree).holds_at(row, sample)) continue;
      report_mismatch(
          fmt::format("node {} in row {} of {}", sample, row, layout_.tree_name(kind, base_tree)));
    }
  }
}

void sector_worker::report_mismatch(const std::string& what) const {
  throw error(fmt::format("{} and the host disagree on the {}; run this again on another device",
                          device_.info().name, what));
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
  }
}

}  // namespace weir::detail
