// A trace has sizes and stacks, but no shapes. So layers are found by what repeats.

#include "trace/explain/anatomy.hpp"

#include <functional>
#include <numeric>
#include <set>

#include "core/sizes.hpp"

namespace weir::detail {
namespace {

using block_span = std::span<job_block>;

/// A norm's weight has one value for each unit of the width, and a matrix a multiple of its
/// square.
void find_the_width(anatomy& job) {
  for (const auto& [bytes, count] : job.weight_sizes) {
    if (count < anatomy::least_layers || bytes < 64 || bytes > mib) continue;
    for (const std::size_t value_bytes : {4U, 2U}) {
      const std::uint64_t square = bytes * bytes / value_bytes;
      if (!job.has_weights_of(square) && !job.has_weights_of(3 * square)) continue;
      job.bytes_for_each_weight = job.has_autocast ? 4 : value_bytes;
      job.square_bytes = square;
      return;
    }
  }
}

void weigh(anatomy& job) {
  job_blocks gradients;
  std::set<std::uint64_t> forward_sizes;
  for (const job_block& each : job.blocks) {
    if (each.kind == category::gradients) gradients.push_back(each);
    if (each.is_forward()) forward_sizes.insert(each.bytes);
    job.has_backward |= each.doing == work::backward;
    if (each.kind != category::weights || each.died != never) continue;
    ++job.weight_sizes[each.bytes];
    job.weight_bytes += each.bytes;
  }
  job.gradient_bytes = peak_of(gradients, job.end);
  job.has_forward = !forward_sizes.empty();
  const auto is_cast = [&](const auto& each) { return forward_sizes.contains(each.first / 2); };
  job.has_autocast =
      job.weight_sizes.size() > 1 &&
      3 * static_cast<std::size_t>(std::ranges::count_if(job.weight_sizes, is_cast)) >=
          2 * job.weight_sizes.size();
  find_the_width(job);
}

bool repeats_a_whole_step(const anatomy& job) {
  const job_block& request = job.blocks.back();
  const auto is_optimizers = [](const job_block& each) {
    return each.born != 0 && each.doing >= work::optimizer_step;
  };
  if (is_optimizers(request)) return job.has_backward;
  const auto last_step = std::find_if(job.blocks.rbegin(), job.blocks.rend(), is_optimizers);
  return std::any_of(last_step, job.blocks.rend(),
                     [&](const job_block& each) { return each.key() == request.key(); });
}

/// One that no backward pass has followed.
bool repeats_a_pass(const anatomy& job, const job_block& request) {
  return !job.has_backward && job.passes > 1 &&
         std::ranges::any_of(job.blocks, [&](const job_block& each) {
           return each.stack == request.stack && each.born != 0 && each.born < job.last_step;
         });
}

/// A layer that trains saves a quarter or more of what it makes, unless it is recomputed. One
/// that does not keeps at most its keys and values.
bool keeps_no_graph(const anatomy& job) {
  std::uint64_t made = 0;
  std::uint64_t saved = 0;
  for (const job_block& each : job.blocks) {
    if (job.mentions(each, {"/checkpoint.py"})) return false;
    if (job.layers.size() < 2 || each.layer != job.layers.size() - 2) continue;
    made += each.bytes;
    saved += each.is_saved && !job.mentions(each, {"cache"}) ? each.bytes : 0;
  }
  return saved < made / 10;
}

void add_layer(anatomy& job, block_span its, std::uint32_t number, bool is_whole) {
  std::uint64_t bytes = 0;
  for (job_block& each : its) {
    each.layer = static_cast<std::uint32_t>(job.layers.size());
    bytes += each.is_saved ? each.bytes : 0;
  }
  job.layers.push_back({its.front().born, its.back().born, job.passes, number});
  job.layers_in_a_pass = std::max<std::size_t>(job.layers_in_a_pass, number + 1);
  if (is_whole) job.layer_bytes = bytes;
  const auto output = std::find_if(its.rbegin(), its.rend(), [&](const job_block& each) {
    return each.is_saved && (is_whole ? each.bytes >= bytes / 512 && !job.is_a_cast(each)
                                      : each.bytes == job.output_bytes);
  });
  if (output == its.rend()) return;
  output->is_output = true;
  job.output_bytes = output->bytes;
}

/// A layer begins with the first saved block of those that come the fewest times.
void find_layers_in(anatomy& job, block_span pass, moment over) {
  struct tally {
    std::size_t count = 0;
    std::size_t first = 0;
  };
  std::map<job_block::identity, tally> saved;
  std::uint64_t most_bytes = 0;
  for (std::size_t i = 0; i < pass.size(); ++i) {
    job_block& each = pass[i];
    each.is_saved = each.is_forward() && each.died > over;
    if (!each.is_saved) continue;
    tally& its = saved.try_emplace(each.key(), tally{0, i}).first->second;
    if (++its.count >= anatomy::least_layers)
      most_bytes = std::max(most_bytes, its.count * each.bytes);
  }
  std::erase_if(saved, [&](const auto& each) {
    return each.second.count < anatomy::least_layers - 1 ||
           each.second.count * each.first.second < most_bytes / 256;
  });
  std::size_t fewest = SIZE_MAX;
  for (const auto& [key, its] : saved) {
    if (its.count >= anatomy::least_layers) fewest = std::min(fewest, its.count);
  }
  std::erase_if(saved, [&](const auto& each) { return each.second.count + 1 < fewest; });
  if (saved.empty() || fewest == SIZE_MAX) return;
  const auto start_of = [&](const auto& each) {
    return each.second.count <= fewest + 1 ? each.second.first : SIZE_MAX;
  };
  const auto marker = std::ranges::min_element(saved, {}, start_of);
  while (!saved.contains(pass.back().key())) pass = pass.first(pass.size() - 1);
  std::size_t begin = marker->second.first;
  std::uint32_t number = 0;
  for (std::size_t i = begin + 1; i <= pass.size(); ++i) {
    if (i < pass.size() && !(pass[i].is_saved && pass[i].key() == marker->first)) continue;
    add_layer(job, pass.subspan(begin, i - begin), number++, i < pass.size());
    begin = i;
  }
}

/// `steps` has where they begin in the trace, if no backward pass tells.
void find_layers(anatomy& job, std::span<const moment> steps) {
  for (auto first = job.blocks.begin();
       (first = std::find_if(first, job.blocks.end(), std::mem_fn(&job_block::is_forward))) !=
       job.blocks.end();
       ++job.passes) {
    const auto next = std::ranges::upper_bound(steps, first->born + job.skipped);
    const auto last = std::find_if(first, job.blocks.end(), [&](const job_block& each) {
      return each.doing >= work::backward ||
             (next != steps.end() && each.born + job.skipped >= *next);
    });
    job.last_step = first->born;
    find_layers_in(job, {first, last}, last != job.blocks.end() ? last->born : last[-1].born);
    first = last;
  }
}

void dissect(anatomy& job, std::span<const moment> steps, bool ends_in_a_request) {
  const job_block request = ends_in_a_request ? job.blocks.back() : job_block{};
  weigh(job);
  if (ends_in_a_request) job.is_whole = repeats_a_whole_step(job);
  find_layers(job, steps);
  job.keeps_no_graph = !job.has_backward && keeps_no_graph(job);
  if (ends_in_a_request) add_what_was_to_come(job);
  mark_scores(job);
  mark_logits(job);
  if (ends_in_a_request && !job.is_whole && !job.keeps_no_graph && !repeats_a_pass(job, request)) {
    add_the_rest_of_the_loss(job, request);
    if (request.doing <= work::forward) add_a_layers_gradients(job);
  }
  mark_what_follows_the_batch(job);
  for (job_block& each : job.blocks)
    each.lasts =
        each.died == never && (each.kind == category::optimizer || each.kind == category::weights);
}

category category_of(work doing) {
  if (doing == work::making_weights) return category::weights;
  if (doing == work::making_optimizer_state) return category::optimizer;
  return doing == work::forward ? category::activations : category::other;
}

}  // namespace

anatomy::anatomy(const history& past, const explanation& found, moment until,
                 const failed_request* request)
    : stacks(past.stacks),
      skipped(until > most_events ? until - most_events : 0),
      is_whole(request == nullptr) {
  const auto work_in = [&](stack_id id) {
    const call_stack& its = past.stacks.stacks()[id];
    return its.in_backward && its.doing == work::forward ? work::backward : its.doing;
  };
  for (std::size_t i = 0; i < past.blocks.size(); ++i) {
    const block_life& each = past.blocks[i];
    if (each.born > until || each.died <= skipped) continue;
    blocks.push_back({each.bytes, each.born > skipped ? each.born - skipped : 0,
                      each.died > until ? never : each.died - skipped, each.stack, each.stream,
                      work_in(each.stack), found.categories[i]});
  }
  std::ranges::stable_sort(blocks, {}, &job_block::born);
  end = until - skipped;
  if (request != nullptr) {
    const work doing = work_in(request->stack);
    blocks.push_back({std::min<std::uint64_t>(request->bytes, max_bytes), end, never,
                      request->stack, request->stream, doing, category_of(doing)});
  }
  const growth_by_site& growing = found.growing;
  std::span<const moment> steps = growing.starts;
  if (growing.source != steps_from::repetition) steps = {};
  dissect(*this, steps, request != nullptr);
}

std::uint64_t peak_of(const job_blocks& blocks, moment end) {
  std::vector<std::uint64_t> changes(std::size_t{end} + 2);
  for (const job_block& each : blocks) {
    if (each.died <= each.born) continue;
    const std::uint64_t bytes = each.may_go_soon ? each.bytes / 2 : each.bytes;
    changes[each.lasts && each.kind != category::weights ? 0 : std::min(each.born, end)] += bytes;
    changes[std::min(each.died, end + 1)] -= bytes;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return *std::ranges::max_element(changes);
}

// State comes when the first step has left its gaps, and so the second step is the one that fails.
bool runs_on(std::uint64_t card_bytes, const job_blocks& blocks, const anatomy& job,
             const history& past) {
  history changed;
  changed.settings = past.settings;
  std::vector<std::tuple<moment, bool, std::size_t>> events;  // frees come first
  const auto add = [&](const job_block& each, moment born, moment died) {
    if (died <= born || each.bytes == 0) return;
    events.emplace_back(born, true, changed.blocks.size());
    if (died != never) events.emplace_back(died, false, changed.blocks.size());
    changed.blocks.push_back({.bytes = each.bytes, .stream = each.stream, .freed_on = each.stream});
  };
  const moment period = job.end + 2;
  for (const job_block& each : blocks) {
    const bool repeats = !each.lasts && each.born >= job.last_step;
    const moment died =
        repeats || each.kind == category::gradients ? std::min(each.died, job.end + 1) : each.died;
    add(each, each.born, died);
    if (repeats) add(each, each.born + period, died + period);
  }
  std::ranges::sort(events);
  for (const auto& [when, is_birth, index] : events)
    (is_birth ? changed.blocks[index].born : changed.blocks[index].died) = ++changed.events;
  const whole_run run = whole_run_of(changed, block_order(changed));
  return past.settings ? torch_replay(run, changed).play({*past.settings, card_bytes}).finished
                       : play_on_the_pool(run, changed, card_bytes).finished;
}

}  // namespace weir::detail
