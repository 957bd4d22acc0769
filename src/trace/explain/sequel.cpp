// What a job that failed was sure to allocate next.

#include "trace/explain/anatomy.hpp"

#include "core/sizes.hpp"

namespace weir::detail {
namespace {

/// The counts of a model's large weights are all multiples of it, but for one in a head.
std::size_t layers_of_the_model(const anatomy& job, const job_blocks& one) {
  std::vector<std::size_t> counts;
  for (const auto& [bytes, count] : job.weight_sizes) {
    if (count >= anatomy::least_layers && count * bytes >= job.weight_bytes / 64)
      counts.push_back(count);
  }
  if (counts.empty()) return 0;
  std::size_t common = std::ranges::min(counts);
  while (std::ranges::any_of(counts, [&](std::size_t each) { return each % common > 1; })) --common;
  std::size_t matrices = 0;
  for (const std::size_t each : counts) matrices += each - each % common;
  const auto is_linear = [&](const job_block& each) {
    return each.bytes >= job.output_bytes / 16 && job.mentions(each, {"/linear.py"});
  };
  const auto used =
      job.has_autocast ? 0 : static_cast<std::size_t>(std::ranges::count_if(one, is_linear));
  return used != 0 && matrices % used == 0 ? std::min(common, matrices / used) : common;
}

/// It keeps two values for each gradient, and its `foreach` form takes a third for a moment.
void add_the_rest_of_adam(anatomy& job, job_block request) {
  if (!job.mentions(request, {"/adam.py", "/adamw.py"})) return void(job.is_whole = false);
  std::uint64_t state = 0;
  std::uint64_t temporaries = 0;
  for (const job_block& each : job.blocks) {
    if (each.died != never) continue;
    state += each.kind == category::optimizer ? each.bytes : 0;
    temporaries += each.is_temporary_of_the_optimizer() ? each.bytes : 0;
  }
  const auto add = [&](std::uint64_t bytes, category kind, work doing) {
    const auto each = std::max<std::uint64_t>({job.largest_weight(), bytes / 256, 2 * mib});
    for (; bytes != 0; bytes = excess(bytes, each))
      job.blocks.push_back(
          {std::min(bytes, each), job.end, never, request.stack, request.stream, doing, kind});
  };
  add(excess(2 * job.gradient_bytes, state), category::optimizer, work::making_optimizer_state);
  if (request.kind == category::optimizer || job.mentions(request, {"_multi_tensor_"}))
    add(excess(job.gradient_bytes, temporaries), category::other, work::optimizer_step);
}

/// A head that is tied to the embedding was still made, and then freed.
bool is_only_an_embedding(const anatomy& job, std::uint64_t bytes) {
  return std::ranges::all_of(job.blocks, [&](const job_block& each) {
    return each.bytes != bytes || each.kind != category::weights ||
           job.mentions(each, {"/sparse.py"});
  });
}

}  // namespace

void add_what_was_to_come(anatomy& job) {
  const job_block request = job.blocks.back();
  if (request.doing >= work::optimizer_step) return add_the_rest_of_adam(job, request);
  if (!request.is_forward() || job.layers.size() < 2 || job.layers.back().pass + 1 != job.passes)
    return;
  const forward_layer cut_off = job.layers.back();
  if (cut_off.number == 0) return;
  const auto model = static_cast<std::uint32_t>(job.layers.size() - 2);
  job_blocks one;
  std::ranges::copy_if(job.blocks, std::back_inserter(one),
                       [&](const job_block& each) { return each.layer == model; });
  const std::size_t count = job.passes > 1 && job.layers_in_a_pass > cut_off.number + 1
                                ? job.layers_in_a_pass
                                : layers_of_the_model(job, one);
  const bool is_inside =
      std::ranges::any_of(one, [&](const job_block& each) { return each.key() == request.key(); });
  const moment period = cut_off.first - job.layers[model].first;
  if (!is_inside || count <= cut_off.number ||
      (count - cut_off.number) * period > anatomy::most_events)
    return;
  std::erase_if(job.blocks, [&](const job_block& each) { return each.born >= cut_off.first; });
  job.layers.pop_back();
  while (job.layers.back().number + 1 < count) {
    for (job_block& each : one) {
      each.born += period;
      if (each.died != never) each.died += period;
      ++each.layer;
      job.blocks.push_back(each);
    }
    job.layers.push_back(
        {one.front().born, one.back().born, cut_off.pass, job.layers.back().number + 1});
  }
  job.layers_in_a_pass = count;
  job.end = std::max(job.end, job.blocks.back().born + period);
}

/// Cross entropy keeps one copy of the logits, and its backward pass makes two more. Before there
/// are any, a matrix that is far larger than the layers' tells their size.
void add_the_rest_of_the_loss(anatomy& job, const job_block& request) {
  if (request.doing > work::backward ||
      (request.doing == work::backward && !job.blocks.back().is_a_logit))
    return;
  const moment since = job.layers.empty() ? 0 : job.layers.back().last;
  std::uint64_t bytes = 0;
  std::size_t missing = 3;
  for (job_block& each : job.blocks) {
    if (!each.is_a_logit || each.born <= since) continue;
    bytes = std::max(bytes, each.bytes);
    const bool is_of_the_loss =
        each.doing == work::backward || job.mentions(each, {"cross_entropy", "log_softmax"});
    if (each.died == never && is_of_the_loss) missing = excess(missing, 1);
    // Only some programs keep the logits themselves through the backward pass.
    each.may_go_soon = each.died == never && !is_of_the_loss && request.doing != work::backward;
  }
  const std::uint64_t head = job.largest_weight();
  if (bytes == 0 && job.square_bytes != 0 && head > 4 * job.square_bytes &&
      !job.has_weights_of(head) && !is_only_an_embedding(job, head)) {
    const double widths = static_cast<double>(head) / static_cast<double>(job.square_bytes) * 4 /
                          static_cast<double>(job.bytes_for_each_weight);
    bytes = static_cast<std::uint64_t>(
        std::min(widths * static_cast<double>(job.output_bytes), static_cast<double>(max_bytes)));
  }
  ++job.end;
  for (; bytes != 0 && missing != 0; --missing)
    job.blocks.push_back({.bytes = bytes,
                          .born = job.end,
                          .stream = request.stream,
                          .doing = work::backward,
                          .is_a_logit = true});
}

/// After the loss, the largest block of the last layer gets its gradient. A softmax needs two.
void add_a_layers_gradients(anatomy& job) {
  job_block largest;
  ++job.end;
  for (job_block& each : job.blocks) {
    if (each.is_a_logit) each.died = std::min(each.died, job.end);
    if (each.is_in_a_layer() && each.layer + 1 == job.layers.size() && each.bytes > largest.bytes)
      largest = each;
  }
  job.blocks.insert(job.blocks.end(), largest.is_a_score ? 2 : 1,
                    {.bytes = largest.bytes,
                     .born = job.end,
                     .stream = largest.stream,
                     .doing = work::backward,
                     .is_a_score = largest.is_a_score});
}

}  // namespace weir::detail
