// Gives each value of a schedule a slot for as long as it is needed, and writes out the steps.

#include "poseidon/step_words.hpp"

#include <algorithm>
#include <map>

#include <weir/error.hpp>

#include "core/sizes.hpp"
#include "poseidon/scalar.hpp"

namespace weir::detail {
namespace {

namespace kernel = poseidon_scalar;

std::vector<std::uint32_t> write_steps(std::size_t arity, limb_form form) {
  const std::vector<hash_step> steps = schedule_hash(
      permutation::of(arity), form == limb_form::bits_29 ? radices{261, 58} : radices{260, 52});
  std::map<std::size_t, std::size_t> last_step_of;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    for (const hash_step::term& each : steps[i].terms) last_step_of[each.value] = i;
  }

  std::vector<std::size_t> held;  // the value in each slot
  const auto slot_of = [&](std::size_t value) {
    return static_cast<std::uint32_t>(std::find(held.begin(), held.end(), value) - held.begin());
  };
  const auto place = [&](std::size_t value, std::size_t step) -> std::uint32_t {
    if (!last_step_of.contains(value)) return kernel::no_slot;
    const auto dead = std::find_if(held.begin(), held.end(),
                                   [&](std::size_t old) { return last_step_of[old] <= step; });
    (dead != held.end() ? *dead : held.emplace_back()) = value;
    return slot_of(value);
  };
  for (std::size_t input = 0; input < arity; ++input) held.push_back(input);

  std::vector<std::uint32_t> words;
  std::map<std::vector<std::uint32_t>, std::vector<std::size_t>> users_of_factors;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const written_numbers numbers = write_numbers(steps[i], form);
    const std::size_t start = words.size();
    words.resize(start + kernel::step_key);
    words.insert(words.end(), numbers.key.begin(), numbers.key.end());
    for (const hash_step::term& each : steps[i].terms) words.push_back(slot_of(each.value));
    words[start + kernel::step_terms] = static_cast<std::uint32_t>(steps[i].terms.size());
    words[start + kernel::step_is_small] = steps[i].small ? 1 : 0;
    words[start + kernel::step_sum_slot] = place(arity + 2 * i, i);
    words[start + kernel::step_power_slot] = place(arity + 2 * i + 1, i);
    users_of_factors[numbers.factors].push_back(start + kernel::step_factors);
  }
  if (held.size() > kernel::slot_count) throw error("a hash needs more slots than kernels have");

  const auto align = [&] { words.resize(round_up(words.size(), 4)); };
  for (const auto& [factors, users] : users_of_factors) {
    align();
    for (const std::size_t user : users) words[user] = static_cast<std::uint32_t>(words.size());
    words.insert(words.end(), factors.begin(), factors.end());
  }
  align();
  return words;
}

template <limb_form Form>
const auto& all_steps() {
  static const auto* const all =
      new std::array{write_steps(2, Form), write_steps(8, Form), write_steps(11, Form)};
  return *all;
}

}  // namespace

const std::vector<std::uint32_t>& step_words(std::size_t arity, limb_form form) {
  return (form == limb_form::bits_29 ? all_steps<limb_form::bits_29>()
                                     : all_steps<limb_form::bits_52>())
      .at(arity_index(arity));
}

}  // namespace weir::detail
