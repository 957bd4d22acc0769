// Each remedy is a change to the sizes and lifetimes of a job's blocks. What it saves is the fall
// of their peak, and a replay tells whether that is enough.

#include <cmath>
#include <set>

#include <fmt/core.h>

#include "core/sizes.hpp"
#include "trace/explain/anatomy.hpp"

namespace weir::detail {
namespace {

constexpr std::uint64_t chunks_of_a_loss = 8;
/// About what a CUDA context takes, with its libraries' code.
constexpr std::uint64_t usual_context_bytes = 600 * mib;

std::uint64_t scaled(std::uint64_t bytes, double factor) {
  return static_cast<std::uint64_t>(std::ceil(static_cast<double>(bytes) * factor));
}

class physician {
 public:
  physician(const history& past, const explanation& found, const shortage& lack)
      : past_(past), found_(found), lack_(lack), job_(past, found, lack.when, lack.request) {}

  /// In the order in which they disturb a job the least, with those that are enough before the
  /// others.
  std::vector<remedy> prescribe() {
    stop_growth();
    free_the_card();
    // Whatever else is saved, a leak fills it again.
    const bool is_only_a_leak =
        !all_.empty() && all_.front().kind == growth_remedy && all_.front().is_enough;
    if (job_.keeps_no_graph && !is_only_a_leak) {
      fuse_attention();
      shrink_the_batch();
    } else if (job_.has_forward && !is_only_a_leak) {
      const bool is_evaluation =
          !job_.layers.empty() &&
          past_.stacks.mentions(job_.blocks.back().stack,
                                {" eval", " valid", " test", " predict", " infer"});
      if (is_evaluation) keep_no_graph();
      drop_optimizers_temporaries();
      fuse_attention();
      chunk_the_loss();
      recompute();
      shrink_the_batch();
      mix_precisions();
      shrink_optimizers_state();
      shard();
      if (!is_evaluation && !job_.has_backward) keep_no_graph();
    }
    if (all_.empty() || all_.front().kind != growth_remedy) spill();
    std::ranges::stable_sort(all_, std::greater(), [](const remedy& each) {
      return each.kind == growth_remedy ? UINT64_MAX
             : each.is_enough           ? UINT64_MAX - 1
                                        : each.saves_bytes;
    });
    return std::move(all_);
  }

 private:
  /// The job will not allocate quite as it is worked out here, least of all where its step is cut
  /// off. Segments make more of a difference of that than pages do.
  [[nodiscard]] bool fits(const job_blocks& changed) const {
    const std::uint64_t percent = (job_.is_whole ? 2 : 6) + (past_.in_pages ? 0 : 5);
    const std::uint64_t card = round_down(lack_.card_bytes / 100 * (100 - percent), 2 * mib);
    return card != 0 && peak_of(changed, job_.end) <= card && runs_on(card, changed, job_, past_);
  }

  /// Unless it saves next to nothing.
  void offer(const char* kind, std::string text, const job_blocks& changed) {
    const std::uint64_t saved = excess(need_, peak_of(changed, job_.end));
    if (saved < std::max<std::uint64_t>(need_ / 50, 1)) return;
    all_.push_back({kind, saved, std::move(text), fits(changed), job_.is_whole});
  }

  /// `change(block)` may alter it, and add others to its second argument.
  template <class Change>
  [[nodiscard]] job_blocks with(Change change) const {
    job_blocks changed = job_.blocks;
    job_blocks added;
    for (job_block& each : changed) change(each, added);
    changed.insert(changed.end(), added.begin(), added.end());
    return changed;
  }

  template <class Holds>
  [[nodiscard]] job_blocks without(Holds holds) const {
    job_blocks changed = job_.blocks;
    std::erase_if(changed, holds);
    return changed;
  }

  /// In blocks like the weights, which need no large gap.
  void add_lasting(job_blocks& to, std::uint64_t bytes) const {
    const std::uint64_t each =
        std::max(bytes / 256, std::clamp<std::uint64_t>(job_.largest_weight(), 20 * mib, 64 * mib));
    for (; bytes != 0; bytes = excess(bytes, each))
      to.push_back({.bytes = std::min(bytes, each), .born = job_.end + 1, .lasts = true});
  }

  void stop_growth() {
    const growth_by_site& growing = found_.growing;
    // Keys and values are meant to grow.
    if (growing.sites.empty() || name_of(growing.sites.front().site).starts_with("cache_utils.py"))
      return;
    std::set<site_id> sites;
    std::uint64_t each_step = 0;
    for (const growing_site& each : growing.sites)
      sites.insert(each.site), each_step += each.bytes_each_iteration;
    const auto later = std::ranges::upper_bound(growing.starts, lack_.when);
    const moment last_step = later != growing.starts.begin() ? later[-1] : 0;
    std::set<std::uint32_t> layers;
    const job_blocks changed = without([&](const job_block& each) {
      const bool is_kept = each.died == never && each.born + job_.skipped < last_step &&
                           each.kind >= category::activations &&
                           sites.contains(past_.stacks.site_of(each.stack));
      if (is_kept && each.is_in_a_layer()) layers.insert(job_.layers[each.layer].number);
      return is_kept;
    });
    const std::uint64_t saved = excess(need_, peak_of(changed, job_.end));
    const std::uint64_t asked =
        lack_.request != nullptr ? lack_.request->bytes : excess(need_, lack_.card_bytes);
    if (saved < lack_.card_bytes / 10 && (saved < asked || saved < lack_.card_bytes / 50)) return;
    const std::size_t others = sites.size() - 1;
    offer(growth_remedy,
          fmt::format(
              "{}{} keeps {} more in each step, so the card is full in step {}: {}",
              name_of(growing.sites.front().site),
              others == 0 ? ""
                          : fmt::format(", with {} other line{},", others, others == 1 ? "" : "s"),
              format_bytes(each_step),
              step_that_fills(lack_.card_bytes, past_, found_).value_or(growing.iterations),
              !job_.has_forward ? "free what it no longer needs"
              : layers.size() > 1
                  ? "its graphs stay alive, so use torch.no_grad() where nothing trains, and keep "
                    "loss.item() in place of a loss"
                  : "keep .item() or .cpu() of such results, and .detach() what has a graph"),
          changed);
  }

  void free_the_card() {
    if (lack_.request == nullptr) return;
    const failed_request& request = *lack_.request;
    const std::uint64_t missing = std::max<std::uint64_t>(excess(need_, lack_.card_bytes), 1);
    if (const std::uint64_t beyond = request.beyond_budget_bytes;
        beyond >= std::min(missing, need_ / 50 + 1)) {
      all_.push_back({"budget", beyond,
                      fmt::format("raise the budget or the memory fraction: the device has {} more",
                                  format_bytes(beyond)),
                      beyond >= missing + need_ / 32, job_.is_whole});
    }
    const std::uint64_t outside = request.outside_bytes.value_or(0);
    const std::uint64_t later = excess(outside, past_.context_bytes.value_or(outside));
    const std::uint64_t spare =
        std::max<std::uint64_t>(later, excess(outside, usual_context_bytes));
    if (spare < (outside + lack_.card_bytes) / 10 && later < missing + usual_context_bytes) return;
    all_.push_back(
        {"other_processes", spare,
         fmt::format("other processes or libraries hold {} of the card{}: see nvidia-smi, and end "
                     "them or use another GPU",
                     format_bytes(outside),
                     later != 0 && later != outside
                         ? fmt::format(", and took {} of it during this run", format_bytes(later))
                         : ""),
         spare >= missing + need_ / 32, job_.is_whole});
  }

  void spill() {
    const bool is_served =
        past_.stacks.weir_could_serve() && (job_.has_forward || job_.keeps_no_graph);
    if (!is_served || need_ <= lack_.card_bytes) return;
    const std::uint64_t missing = need_ - lack_.card_bytes;
    all_.push_back({"spilling", missing,
                    fmt::format("run it unchanged, and more slowly, with `python -m weir --spill`: "
                                "{} or more goes to the host",
                                format_bytes(missing)),
                    true, job_.is_whole});
  }

  void keep_no_graph() {
    if (job_.layers.empty()) return;
    const std::uint32_t pass = job_.layers.back().pass;
    offer("no_grad", "if this forward pass is not for training, put it under torch.no_grad()",
          with([&](job_block& each, job_blocks&) {
            if (!each.is_in_a_layer() || job_.layers[each.layer].pass != pass) return;
            const std::size_t last_user = std::min<std::size_t>(
                each.layer + (each.is_output ? 1 : 0), job_.layers.size() - 1);
            each.died = std::min(each.died, job_.layers[last_user].last + 1);
          }));
  }

  void drop_optimizers_temporaries() {
    offer("optimizer_temporaries",
          "give the optimizer fused=True, or foreach=False, so that it makes no copy of all "
          "parameters at once",
          without(std::mem_fn(&job_block::is_temporary_of_the_optimizer)));
  }

  void fuse_attention() {
    const auto first = std::ranges::find_if(job_.blocks, &job_block::is_a_score);
    if (first == job_.blocks.end()) return;
    offer("fused_attention",
          fmt::format("use F.scaled_dot_product_attention, or attn_implementation=\"sdpa\": {} "
                      "makes whole matrices of scores",
                      site_of(*first)),
          without(std::mem_fn(&job_block::is_a_score)));
  }

  void chunk_the_loss() {
    const auto first = std::ranges::find_if(job_.blocks, &job_block::is_a_logit);
    if (first == job_.blocks.end()) return;
    moment until = 0;
    offer("chunked_loss",
          fmt::format("compute the head and its loss in {} chunks of tokens, each under "
                      "torch.utils.checkpoint: {} makes {} of logits",
                      chunks_of_a_loss, site_of(*first), format_bytes(first->bytes)),
          with([&](job_block& each, job_blocks& added) {
            if (!each.is_a_logit) return;
            each.bytes /= chunks_of_a_loss;
            // Each chunk has a gradient for the head, beside their sum.
            if (each.doing == work::backward && each.born >= until)
              added.push_back(
                  {2 * job_.largest_weight(), each.born, until = each.died, 0, each.stream});
          }));
  }

  /// Where a layer saves little beside its output, several are recomputed together.
  void recompute() {
    if (job_.layers.empty()) return;
    const std::size_t count = job_.layers_in_a_pass;
    const auto together = job_.layer_bytes >= 3 * job_.output_bytes
                              ? 1U
                              : static_cast<std::uint32_t>(std::lround(std::sqrt(count)));
    const auto last_of = [&](std::size_t layer) {
      while (layer + 1 < job_.layers.size() && job_.layers[layer + 1].number % together != 0)
        ++layer;
      return layer;
    };
    std::vector<moment> needed_again(job_.layers.size(), never);
    for (const job_block& each : job_.blocks) {
      if (each.is_in_a_layer() && each.is_saved &&
          !(each.is_output && last_of(each.layer) == each.layer))
        needed_again[last_of(each.layer)] = std::min(needed_again[last_of(each.layer)], each.died);
    }
    offer("recompute",
          together == 1
              ? fmt::format("recompute activations: put each of the {} layers under "
                            "torch.utils.checkpoint, or call gradient_checkpointing_enable()",
                            count)
              : fmt::format("recompute activations: put each {} of the {} layers under "
                            "torch.utils.checkpoint",
                            together, count),
          with([&](job_block& each, job_blocks& added) {
            if (!each.is_in_a_layer() || !each.is_saved) return;
            const std::size_t last = last_of(each.layer);
            if (each.is_output && last == each.layer) return;
            job_block again = each;
            again.born = needed_again[last] - 1;
            each.died = std::min(job_.layers[last].last + 1, again.born);
            if (needed_again[last] != never) added.push_back(again);
          }));
  }

  /// What a job with a smaller batch has beside its activations, from the most to the least.
  enum class extras : std::uint8_t { gradients_and_adam, gradients, none };

  /// Gradients that accumulate are live all the time.
  [[nodiscard]] job_blocks with_a_batch_of(int percent, extras more) const {
    job_blocks changed = with([&](job_block& each, job_blocks& added) {
      if (each.follows_the_batch) each.bytes = scaled(each.bytes, percent / 100.0);
      if (more == extras::none || each.kind != category::gradients) return;
      added.push_back({each.bytes, each.born, each.born + 1, 0, each.stream});
      each.bytes = 0;
    });
    const std::uint64_t gradients =
        has_optimizer_state() || job_.is_whole ? job_.gradient_bytes : job_.weight_bytes;
    if (more != extras::none)
      add_lasting(changed, (more == extras::gradients_and_adam ? 3 : 1) * gradients);
    return changed;
  }

  /// 0 if none fits.
  [[nodiscard]] int largest_batch(extras more) const {
    const std::uint64_t limit = std::min(lack_.card_bytes, need_ - need_ / 32);
    // A step that is cut off may have a first or a last layer that is unlike the others.
    const std::uint64_t unseen = job_.is_whole ? 0 : job_.layer_bytes;
    const auto job_with = [&](int percent) {
      job_blocks changed = with_a_batch_of(percent, more);
      add_lasting(changed, scaled(unseen, percent / 100.0));
      return changed;
    };
    const auto is_small_enough = [&](int percent) {
      return peak_of(job_with(percent), job_.end) <= limit;
    };
    int most = 0;
    for (int step = 64; step != 0; step /= 2)
      most += most + step < 100 && is_small_enough(most + step) ? step : 0;
    for (int step = 1; most > 0 && !fits(job_with(most)); ++step)
      most -= std::min(step, std::max(most / 4, 1));
    return most;
  }

  /// Before the first step of its optimizer, a job is taken to have Adam.
  void shrink_the_batch() {
    const bool may_train = job_.has_backward || (!job_.layers.empty() && !job_.keeps_no_graph);
    for (const extras more : {extras::gradients_and_adam, extras::gradients, extras::none}) {
      if (more == extras::gradients_and_adam &&
          (job_.is_whole || has_optimizer_state() || 5 * job_.weight_bytes > lack_.card_bytes))
        continue;
      const int percent = may_train || more == extras::none ? largest_batch(more) : 0;
      if (percent == 0) continue;
      const job_blocks changed = with_a_batch_of(percent, std::max(more, extras::gradients));
      const char* const otherwise = may_train ? "" : ", or shorter inputs";
      all_.push_back({"smaller_batch", excess(need_, peak_of(changed, job_.end)),
                      fmt::format("use {}% of today's batch{}", percent,
                                  more == extras::none
                                      ? otherwise
                                      : fmt::format(", and accumulate gradients over {} of those",
                                                    (99 + percent) / percent)),
                      true, job_.is_whole, percent / 100.0});
      return;
    }
  }

  /// The input of a norm, and the output of a softmax, stay as they are. The weights get copies.
  void mix_precisions() {
    if (job_.has_autocast || job_.bytes_for_each_weight == 2) return;
    const job_block* last_saved = nullptr;
    std::set<moment> kept_whole;
    for (const job_block& each : job_.blocks) {
      if (last_saved != nullptr && last_saved->bytes == each.bytes &&
          past_.stacks.mentions(each.stack, {"layer_norm", "rms_norm"}))
        kept_whole.insert(last_saved->born);
      if (each.is_saved) last_saved = &each;
    }
    const std::uint64_t copies =
        job_.weight_bytes / 2 / std::max<std::size_t>(job_.layers_in_a_pass, 1);
    job_blocks changed = with([&](job_block& each, job_blocks& added) {
      if (each.is_output) added.push_back({copies, each.born, each.died, 0, each.stream});
      if (each.is_a_score && each.is_saved)
        added.push_back({each.bytes / 2, each.born, each.died, 0, each.stream});
      const bool stays = (each.is_a_score && (each.is_saved || each.doing == work::backward)) ||
                         kept_whole.contains(each.born) ||
                         (each.is_a_logit &&
                          (each.doing == work::backward ||
                           past_.stacks.mentions(each.stack, {"cross_entropy", "log_softmax"})));
      if (each.follows_the_batch && !stays) each.bytes /= 2;
    });
    if (job_.layers.empty()) add_lasting(changed, copies);
    // Norms that are written by hand keep more than is known here, so a small gain may be a loss.
    if (peak_of(changed, job_.end) > need_ - need_ / 12) return;
    offer(
        "mixed_precision",
        fmt::format(
            "{}run the forward pass under torch.autocast, in bfloat16, or before Ampere in float16",
            job_.bytes_for_each_weight == 4 ? "" : "if the model is in float32, "),
        changed);
  }

  [[nodiscard]] bool has_optimizer_state() const {
    return std::ranges::count(job_.blocks, category::optimizer, &job_block::kind) != 0;
  }

  void shrink_optimizers_state() {
    if (!has_optimizer_state()) return;
    offer("smaller_optimizer_state",
          "use an optimizer with next to no state, such as torch.optim.Adafactor (8-bit Adam saves "
          "three quarters as much)",
          without([](const job_block& each) {
            return each.kind == category::optimizer || each.is_temporary_of_the_optimizer();
          }));
  }

  /// Each rank still gathers the weights of two layers, and of what lies outside the layers.
  void shard() {
    const auto is_sharded = [&](const job_block& each) {
      return past_.stacks.mentions(each.stack, {"/fsdp/", "/deepspeed/"});
    };
    if (!job_.has_backward || job_.layers.empty() || std::ranges::any_of(job_.blocks, is_sharded))
      return;
    std::uint64_t in_layers = 0;
    for (const auto& [bytes, count] : job_.weight_sizes)
      in_layers += count >= job_.layers_in_a_pass ? bytes * count : 0;
    const std::uint64_t gathered =
        4 * in_layers / job_.layers_in_a_pass + 2 * (job_.weight_bytes - in_layers);
    for (const std::uint64_t ranks : {2U, 4U, 8U}) {
      moment until = 0;
      const job_blocks changed = with([&](job_block& each, job_blocks& added) {
        if (each.kind < category::activations || each.is_temporary_of_the_optimizer())
          each.bytes /= ranks;
        if (each.is_output && each.born >= until)
          added.push_back({gathered, each.born, until = each.died, 0, each.stream});
      });
      if (ranks != 8 && !fits(changed)) continue;
      offer("sharding",
            fmt::format(
                "shard the weights, gradients and optimizer over {} GPUs, with FSDP or ZeRO-3",
                ranks),
            changed);
      return;
    }
  }

  /// Without its folders.
  [[nodiscard]] std::string_view name_of(site_id site) const {
    const std::string_view whole = past_.stacks.sites()[site];
    const std::size_t line = whole.rfind(':');
    return line == std::string_view::npos ? whole
                                          : whole.substr(whole.find_last_of("/\\", line) + 1);
  }

  [[nodiscard]] std::string site_of(const job_block& block) const {
    return block.stack != 0 ? std::string(name_of(past_.stacks.site_of(block.stack))) : "the head";
  }

  const history& past_;
  const explanation& found_;
  const shortage& lack_;
  const anatomy job_;
  const std::uint64_t need_ = peak_of(job_.blocks, job_.end);
  std::vector<remedy> all_;
};

}  // namespace

std::vector<remedy> find_remedies(const history& past, const explanation& found,
                                  const shortage& lack) {
  return physician(past, found, lack).prescribe();
}

// What has grown before the trace tells how many steps that lacks.
std::optional<std::uint64_t> step_that_fills(std::uint64_t card_bytes, const history& past,
                                             const explanation& found) {
  const growth_by_site& growing = found.growing;
  std::uint64_t each_step = 0;
  for (const growing_site& each : growing.sites) each_step += each.bytes_each_iteration;
  if (each_step == 0) return std::nullopt;
  const growing_site& most = growing.sites.front();
  // Older blocks tell of earlier steps if they are like those that are still added: a library's
  // workspace may come from the same line.
  std::vector<std::uint64_t> older;
  std::uint64_t largest_added = 0;
  for (std::size_t i = 0; i < past.blocks.size(); ++i) {
    const block_life& each = past.blocks[i];
    if (each.died != never || found.categories[i] < category::activations ||
        past.stacks.site_of(each.stack) != most.site)
      continue;
    if (each.born == 0) older.push_back(each.bytes);
    if (each.born != 0) largest_added = std::max(largest_added, each.bytes);
  }
  std::uint64_t older_bytes = 0;
  for (const std::uint64_t bytes : older) older_bytes += bytes / 2 <= largest_added ? bytes : 0;
  const std::uint64_t steps =
      growing.iterations + older_bytes / std::max<std::uint64_t>(most.bytes_each_iteration, 1);
  const std::uint64_t peak = found.peak.live_bytes();
  return peak <= card_bytes
             ? steps + (card_bytes - peak) / each_step + 1
             : std::max<std::uint64_t>(excess(steps, (peak - card_bytes) / each_step), 1);
}

}  // namespace weir::detail
