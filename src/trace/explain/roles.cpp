// A trace has no shapes. So attention scores are found by being larger than any weight of a layer
// could make its output, and logits by coming after the layers.

#include <set>

#include "trace/explain/anatomy.hpp"

#include "core/sizes.hpp"

namespace weir::detail {
namespace {

/// Whether a layer's weights can make so much of one input.
bool is_a_product(const anatomy& job, std::uint64_t bytes) {
  const double widths = static_cast<double>(bytes) / static_cast<double>(job.output_bytes);
  const auto fits = [&](double factor) {
    return job.has_weights_of(static_cast<std::uint64_t>(
        std::min(widths * factor * static_cast<double>(job.square_bytes) + 0.5, 0x1p62)));
  };
  return fits(1) || (job.has_autocast && fits(2));
}

bool has_softmax(const anatomy& job, const job_block& block) {
  return job.mentions(block, {" softmax"});
}

std::set<std::uint64_t> sizes_that_no_weight_makes(const anatomy& job) {
  std::map<std::uint64_t, std::size_t> counts;
  for (const job_block& each : job.blocks) {
    if (each.is_in_a_layer() && each.bytes >= job.output_bytes / 2 && !job.is_a_cast(each))
      ++counts[each.bytes];
  }
  std::set<std::uint64_t> sizes;
  for (const auto& [bytes, count] : counts) {
    if (bytes < 2 * job.output_bytes || is_a_product(job, bytes) ||
        count < job.layers_in_a_pass * 3 / 2)
      continue;
    // Those in other types, and the mask of a dropout.
    for (const std::uint64_t like : {bytes, 2 * bytes, bytes / 2, bytes / 4}) {
      if (like > job.output_bytes && counts.contains(like) && !is_a_product(job, like))
        sizes.insert(like);
    }
  }
  return sizes;
}

std::set<std::uint64_t> largest_sizes_in_attention(const anatomy& job) {
  std::set<std::uint64_t, std::greater<>> seen;
  for (const job_block& each : job.blocks) {
    if (each.is_forward() &&
        (has_softmax(job, each) || job.mentions(each, {"attention", "Attention", "attn"})))
      seen.insert(each.bytes);
  }
  if (seen.empty()) return {};
  const std::uint64_t largest = *seen.begin();
  const auto other = seen.upper_bound(largest / 2);
  if (other == seen.end() || *other > largest / 4) return {};
  return {largest, largest / 2};
}

}  // namespace

void mark_scores(anatomy& job) {
  std::set<std::uint64_t> sizes = job.output_bytes != 0 && job.square_bytes != 0
                                      ? sizes_that_no_weight_makes(job)
                                      : largest_sizes_in_attention(job);
  for (std::size_t i = 0; i < job.blocks.size(); ++i) {
    job_block& each = job.blocks[i];
    each.is_a_score |= sizes.contains(each.bytes) && !each.is_state() &&
                       (each.is_forward() ? each.is_in_a_layer() || job.layers.empty()
                                          : each.doing == work::backward);
    if (each.is_a_score || !each.is_forward() || each.bytes < 2 * job.output_bytes ||
        !each.is_in_a_layer() || !has_softmax(job, each))
      continue;
    // A weight makes that size too, so just the neighbours of the softmax count.
    for (std::size_t j = i; j < job.blocks.size() && job.blocks[j].bytes == each.bytes; ++j)
      job.blocks[j].is_a_score = true;
    for (std::size_t j = i; j != 0 && job.blocks[j].bytes == each.bytes; --j)
      job.blocks[j].is_a_score = true;
  }
}

void mark_logits(anatomy& job) {
  std::set<std::uint64_t> sizes;
  moment after_layers = never;
  for (const job_block& each : job.blocks) {
    if (each.is_in_a_layer() || each.doing >= work::backward)
      after_layers = each.is_in_a_layer() ? each.born : never;
    if (each.is_in_a_layer() || each.doing > work::forward || each.is_state() || each.is_a_score ||
        each.bytes < std::max<std::uint64_t>(4 * job.output_bytes, mib) || job.is_a_cast(each))
      continue;
    if (each.born > after_layers || job.mentions(each, {"cross_entropy", "log_softmax"}))
      sizes.insert({each.bytes, each.bytes / 2});
  }
  for (job_block& each : job.blocks)
    each.is_a_logit = sizes.contains(each.bytes) && each.born != 0 && !each.is_in_a_layer() &&
                      !each.is_state() && !each.is_a_score && each.doing <= work::backward;
}

void mark_what_follows_the_batch(anatomy& job) {
  constexpr std::array workspaces_of_cublas{mib, 8 * mib + 128 * kib, 32 * mib};
  std::map<job_block::identity, std::size_t> counts;
  std::set<std::uint64_t> sizes;
  for (const job_block& each : job.blocks) {
    ++counts[each.key()];
    if (each.is_forward() && !job.is_a_cast(each)) sizes.insert(each.bytes);
  }
  for (job_block& each : job.blocks) {
    const bool is_workspace = each.died == never && counts[each.key()] == 1 &&
                              std::ranges::count(workspaces_of_cublas, each.bytes) != 0;
    const bool is_of_a_weight = job.weight_sizes.contains(each.bytes) ||
                                (job.has_autocast && job.weight_sizes.contains(2 * each.bytes));
    if (each.is_state() || each.born == 0 || is_workspace || each.doing >= work::optimizer_step)
      continue;
    each.follows_the_batch =
        each.is_forward() ? !job.is_a_cast(each)
        : each.doing == work::backward
            ? !is_of_a_weight || sizes.contains(each.bytes)
            : each.is_a_logit || each.kind == category::activations || sizes.contains(each.bytes);
  }
}

}  // namespace weir::detail
