// Covering with the least traffic is a knapsack at every moment at once. This is the primal-dual
// method for it: the worst moment raises its price for a byte of relief, until that pays for the
// traffic of one of its blocks. What the others were offered counts towards their own traffic, so a
// block that helps at many moments is paid for early.

#include "memory/spill/cover.hpp"

#include <algorithm>
#include <cmath>
#include <span>

namespace weir::detail {
namespace {

struct bidder {
  const expected_block* block;
  double unpaid;
};

bool helps_at(const expected_block& block, std::size_t when) {
  return block.born <= when && when < block.died &&
         !std::ranges::binary_search(block.copied_at, when);
}

/// Calls `visit(moments)` for each stretch in which it would be off the card.
template <class Visit>
void for_each_absence(const expected_block& block, std::span<double> moments, Visit visit) {
  std::size_t from = block.born;
  for (const std::size_t copied : block.copied_at) {
    if (copied < from || copied >= block.died) continue;
    visit(moments.subspan(from, copied - from));
    from = copied + 1;
  }
  visit(moments.subspan(from, block.died - from));
}

void add_to(std::span<double> excess, const expected_block& block, double bytes) {
  for_each_absence(block, excess, [&](std::span<double> stretch) {
    for (double& each : stretch) each += bytes;
  });
}

/// Takes the winner out of the bidders. Null if none of them helps then.
const expected_block* auction(std::vector<bidder>& open, std::size_t when, double excess) {
  const auto price_of = [&](const bidder& each) {
    return each.unpaid / std::min(each.block->bytes, excess);
  };
  const auto last = std::partition(open.begin(), open.end(),
                                   [&](const bidder& each) { return helps_at(*each.block, when); });
  if (last == open.begin()) return nullptr;
  const auto winner = std::ranges::min_element(open.begin(), last, {}, price_of);
  const double price = price_of(*winner);
  for (bidder& each : std::span(open.begin(), last))
    each.unpaid -= price * std::min(each.block->bytes, excess);
  std::iter_swap(winner, open.end() - 1);
  const expected_block* const won = open.back().block;
  open.pop_back();
  return won;
}

}  // namespace

std::vector<std::size_t> cover(std::vector<double> excess, std::span<const expected_block> blocks) {
  std::vector<bidder> open;
  for (const expected_block& each : blocks) {
    // A forecast is often wrong about when the excess comes. A long life makes up for that.
    const auto life = static_cast<double>(each.died - each.born + 1);
    open.push_back({&each, each.bytes * (each.heat + 0.01) / std::sqrt(std::sqrt(life))});
  }
  std::vector<const expected_block*> won;
  for (auto worst = excess.begin();
       (worst = std::ranges::max_element(excess)) != excess.end() && *worst > 0;) {
    const expected_block* const next =
        auction(open, static_cast<std::size_t>(worst - excess.begin()), *worst);
    if (next == nullptr) {
      *worst = 0;  // that much goes to the host as it comes
      continue;
    }
    add_to(excess, *next, -next->bytes);
    won.push_back(next);
  }

  // The method's second half: from the last winner back, each stays unless the others will do.
  std::vector<std::size_t> births;
  for (; !won.empty(); won.pop_back()) {
    const expected_block& last = *won.back();
    bool is_needed = false;
    for_each_absence(last, excess, [&](std::span<double> stretch) {
      is_needed = is_needed ||
                  std::ranges::any_of(stretch, [&](double each) { return each + last.bytes > 0; });
    });
    is_needed ? births.push_back(last.born) : add_to(excess, last, last.bytes);
  }
  std::ranges::sort(births);
  return births;
}

}  // namespace weir::detail
